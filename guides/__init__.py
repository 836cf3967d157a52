"""Variational families, one to a file. `amortized` is the default."""
