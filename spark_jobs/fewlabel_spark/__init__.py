"""fewlabel on Spark."""
