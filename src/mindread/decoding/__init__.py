"""Gaussian-process estimators and their cross-validation."""
