"""From image files to values, and to the inner products between people."""
