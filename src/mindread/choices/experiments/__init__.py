"""Experiments to come: simulated, planned, and steered while they run."""
