"""The Bayesian observer: tasks, priors, and their compiled log density."""
