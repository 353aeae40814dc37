"""Markov chains that know nothing of the model they sample."""
