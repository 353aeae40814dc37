"""The numbers by which an observer is summarised. Each module has one `Measure`, and `quantities.py` lists them."""
