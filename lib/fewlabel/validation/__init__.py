"""Folds, measures and tuning."""
