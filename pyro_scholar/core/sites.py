"""Questions about the sites of a Pyro trace."""

from typing import Any

import pyro.distributions as dist
import torch
from pyro.poutine.runtime import get_plates
from pyro.poutine.util import site_is_subsample
from torch import Tensor

PLATE = "documents"
# In a site's `infer`, from the part that makes it: the fast recipe was tuned with this latent.
STOCK = {"_stock": True}

Sites = dict[str, Any]


def is_latent(site: Any) -> bool:
    return site["type"] == "sample" and not site["is_observed"] and not site_is_subsample(site)


def prior_of(site: Any) -> Any:
    """A messenger guide puts the posterior in `fn`, and keeps the prior in `infer`."""
    return site["infer"].get("prior", site["fn"])


def is_discrete(site: Any) -> bool:
    """Whether it is a latent with a discrete prior."""
    return is_latent(site) and prior_of(site).support.is_discrete


def is_per_document(site: Any) -> bool:
    """Whether a site of a trace lies in the plate of documents."""
    return any(frame.name == PLATE for frame in site["cond_indep_stack"])


def is_deterministic(site: Any) -> bool:
    return bool(site["infer"].get("_deterministic"))


def is_stock(site: Any) -> bool:
    return STOCK.items() <= site["infer"].items()


def support_of(distribution: Any) -> Any:
    """The constraint on one value, however many dimensions are declared as its event."""
    support = distribution.support
    while hasattr(support, "base_constraint"):
        support = support.base_constraint
    return support


def is_real(distribution: Any) -> bool:
    return support_of(distribution) is dist.constraints.real


def unwrap(distribution: Any) -> Any:
    """The distribution inside any `to_event`, `expand` and `mask`."""
    wrappers = torch.distributions.Independent, dist.MaskedDistribution
    while isinstance(distribution, (*wrappers, dist.torch_distribution.ExpandedDistribution)):
        distribution = distribution.base_dist
    return distribution


def word_probs(sites: Sites) -> Tensor:
    """Documents x words: the distribution of one more token, in this run of a model."""
    words = unwrap(sites["words"]["fn"])
    if isinstance(words, dist.DirichletMultinomial):
        return words.concentration / words.concentration.sum(-1, keepdim=True)
    return words.probs


def shape_of_draws() -> torch.Size:
    """The batch shape that a global site gets from the plates around it.

    Pyro makes many draws at once by a plate around the whole model. With 8 draws this is then
    (8, 1), whose last dimension is left for the documents. Otherwise it is ().
    """
    frames = [frame for frame in get_plates() if frame.vectorized and frame.name != PLATE]
    shape = [1] * max((-frame.dim for frame in frames), default=0)
    for frame in frames:
        shape[frame.dim] = frame.size
    return torch.Size(shape)
