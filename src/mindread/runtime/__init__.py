"""Compilation, parallel work, progress and errors."""
