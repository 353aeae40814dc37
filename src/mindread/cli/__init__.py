"""The `mindread` command: arguments in, files out."""
