"""Folds, permutations and scores."""
