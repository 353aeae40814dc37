"""Summaries, figures and pages, made from results alone."""
