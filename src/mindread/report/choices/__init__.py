"""The report of a fit to choices."""
