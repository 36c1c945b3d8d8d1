"""Label millions of rows from a few hundred labels."""
