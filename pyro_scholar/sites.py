"""Guides that were copied from the first release import these. See `pyro_scholar.variational`."""

from pyro_scholar.core.sites import is_per_document, unwrap

__all__ = ["is_per_document", "unwrap"]
