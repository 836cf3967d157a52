"""Scorer a fitted model. A function whose first argument is `fit` is a method of `Scholar`."""
