"""The model that is fitted to everyone, and saved."""
