"""Topics as words, documents and names."""
