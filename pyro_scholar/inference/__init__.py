"""Fitting and reading any model/guide pair that keeps the contract."""
