"""Between the user's names and units and the observer's coordinates."""
