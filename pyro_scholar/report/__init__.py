"""Figures, exported tables and the HTML page."""
