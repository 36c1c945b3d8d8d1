"""Cells of text, and the numbers, dates and vectors that people mean by them."""
