"""The HTML page, and exported tables."""
