"""Guides that were copied from the first release import these. See `pyro_scholar.variational`."""

from pyro_scholar.parts.priors import start_values
from pyro_scholar.variational import amortized_posterior, global_posterior, head_size

__all__ = ["amortized_posterior", "global_posterior", "head_size", "start_values"]
