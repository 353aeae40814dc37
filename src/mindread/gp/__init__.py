"""Gaussian-process inference and tuning on kernel matrices."""
