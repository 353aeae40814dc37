"""From brain images to groups, scores and maps."""
