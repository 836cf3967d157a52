"""Questions about the sites of a Pyro trace."""

from typing import Any

import pyro.distributions as dist
import torch
from pyro.poutine.util import site_is_subsample

PLATE = "documents"

Sites = dict[str, Any]


def is_latent(site: Any) -> bool:
    return site["type"] == "sample" and not site["is_observed"] and not site_is_subsample(site)


def is_discrete(site: Any) -> bool:
    """Whether it is a latent with a discrete prior. A messenger guide keeps that in `infer`."""
    return is_latent(site) and site["infer"].get("prior", site["fn"]).support.is_discrete


def is_per_document(site: Any) -> bool:
    return any(frame.name == PLATE for frame in site["cond_indep_stack"])


def is_deterministic(site: Any) -> bool:
    return bool(site["infer"].get("_deterministic"))


def support_of(distribution: Any) -> Any:
    """The constraint on one value, however many dimensions are declared as its event."""
    support = distribution.support
    while hasattr(support, "base_constraint"):
        support = support.base_constraint
    return support


def unwrap(distribution: Any) -> Any:
    """The distribution inside any `to_event`, `expand` and `mask`."""
    wrappers = torch.distributions.Independent, dist.MaskedDistribution
    while isinstance(distribution, (*wrappers, dist.torch_distribution.ExpandedDistribution)):
        distribution = distribution.base_dist
    return distribution
