"""From trials to the distribution that a person holds in mind."""
