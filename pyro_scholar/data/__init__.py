"""Tables, tokens, formulas, corpora and batches."""
