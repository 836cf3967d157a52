"""Predictions of labels, and their measures."""
