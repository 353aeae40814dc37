"""The report of a brain study."""
