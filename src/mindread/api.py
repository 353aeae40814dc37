"""Calls that span both analyses."""
