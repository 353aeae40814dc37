"""What the person holds in mind: a mixture of Gaussians, and its density."""
