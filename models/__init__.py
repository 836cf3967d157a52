"""Generative stories, one to a file. `scholar` is the default."""
