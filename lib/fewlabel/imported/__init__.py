"""Models that other libraries trained. Each is run by its own library, on the input's values as they are."""
