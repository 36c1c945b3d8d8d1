"""From a table's columns to a matrix, and from its labels or quantities to targets."""
