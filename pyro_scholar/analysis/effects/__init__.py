"""How shares and wording differ with metadata."""
