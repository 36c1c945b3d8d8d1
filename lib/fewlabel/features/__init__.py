"""From a table's columns to a matrix of features."""
