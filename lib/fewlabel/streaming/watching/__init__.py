"""A watched folder: which of its rows a stream has not yet taken."""
