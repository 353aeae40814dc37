"""Whether a fit can be trusted, and how it predicts beside its rivals."""
