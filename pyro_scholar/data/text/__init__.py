"""From texts to tokens, a vocabulary, counts and vectors."""
