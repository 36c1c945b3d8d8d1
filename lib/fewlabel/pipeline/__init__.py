"""From a table to features, a fit and answers: the one path of commands, Estimators and streams."""
