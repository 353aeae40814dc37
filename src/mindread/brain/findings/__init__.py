"""What a study found: as data, as a verdict, in words and in a file."""
