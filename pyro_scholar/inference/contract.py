"""Check, before any training, that a model and guide are what the library can fit and read."""

from __future__ import annotations

from typing import Any

import torch
from pyro import poutine

from pyro_scholar.data.batch import Batch, Dataset
from pyro_scholar.errors import InputError, listing
from pyro_scholar.inference.pair import Pair
from pyro_scholar.sites import (
    Sites,
    is_deterministic,
    is_latent,
    is_per_document,
    unwrap,
)


class ContractError(InputError):
    """A model or guide that breaks the contract. The message names the site and the remedy."""


def check_model(model: Any, data: Dataset, n_topics: int) -> None:
    """Trace the model alone. Two batch sizes show which sites grow with the documents."""
    small, large = (_probe(data, size) for size in (2, 3))
    with torch.no_grad():
        before, sites = (poutine.trace(model).get_trace(batch).nodes for batch in (small, large))
    _check_parameters(sites, model, "model")
    samples = {
        name: site
        for name, site in sites.items()
        if site["type"] == "sample" and not poutine.util.site_is_subsample(site)
    }
    for name, site in samples.items():
        _check_site(name, site, before.get(name, site), len(large))
    _check_required(samples, len(large), n_topics, data.matrix.shape[1])


def check_guide(pair: Pair, data: Dataset) -> None:
    """Trace the pair. This also makes the parameters that a guide builds on first use."""
    batch = _probe(data, 2)
    with torch.no_grad(), poutine.trace(param_only=True) as parameters:
        model, guide = pair.run(batch)
    _check_parameters(parameters.trace.nodes, pair.modules, "guide")
    if unguided := [name for name, site in model.items() if is_latent(site) and name not in guide]:
        raise ContractError(
            f"The guide does not sample {listing(unguided)}. Add each to the guide, or use "
            'guide="amortized", which follows any model.'
        )


def _probe(data: Dataset, size: int) -> Batch:
    return data.take(torch.arange(size).numpy() % len(data)).batch()


def _check_parameters(sites: Sites, owner: torch.nn.Module, kind: str) -> None:
    owned = {id(parameter) for parameter in owner.parameters()}
    for name, site in sites.items():
        if site["type"] == "param" and id(site["value"].unconstrained()) not in owned:
            raise ContractError(
                f"The {kind}'s parameter {name!r} is a bare pyro.param, so it would not be saved. "
                f"Make it an attribute in __init__: self.{name} = nn.Parameter(...), or a "
                "PyroParam if it is constrained."
            )


def _check_site(name: str, site: Any, smaller: Any, size: int) -> None:
    distribution = site["fn"]
    if is_latent(site) and distribution.support.is_discrete:
        remedy = (
            "Observe it with obs=batch.words."
            if name == "words"
            else "Sum it out, as dist.MixtureSameFamily does, or relax it to a Dirichlet or a "
            "softmax of a Normal. If it is data, pass obs=."
        )
        raise ContractError(f"The latent {name!r} is discrete, so SVI has no gradient. {remedy}")
    if is_deterministic(site):
        return
    if not is_per_document(site) and site["value"].shape != smaller["value"].shape:
        raise ContractError(
            f"The site {name!r} has a value for each document but lies outside their plate, so "
            "it would be scaled wrongly. Move it inside `with batch.plate:`."
        )
    planned = [1] * max((-frame.dim for frame in site["cond_indep_stack"]), default=0)
    for frame in site["cond_indep_stack"]:
        planned[frame.dim] = frame.size
    shape = tuple(distribution.batch_shape)
    if shape != tuple(planned) or (is_per_document(site) and shape != (size,)):
        raise ContractError(
            f"The site {name!r} has the batch shape {shape}, which is not that of "
            f"{'one value for each document' if is_per_document(site) else 'its plates'}. "
            "Declare its other dimensions with .to_event(), not with a plate among documents."
        )


def _check_required(sites: Sites, size: int, n_topics: int, n_words: int) -> None:
    required = {
        "topics": ((n_topics, n_words), "topics x words", 'pyro.sample("topics", ...)'),
        "theta": ((size, n_topics), "documents x topics", 'pyro.deterministic("theta", ...)'),
        "words": (None, "", 'pyro.sample("words", ..., obs=batch.words)'),
    }
    for name, (shape, meaning, remedy) in required.items():
        if name not in sites:
            raise ContractError(f"The model has no site named {name!r}. Add {remedy}.")
        if shape and tuple(sites[name]["value"].shape) != shape:
            raise ContractError(
                f"The site {name!r} must be {meaning}, here {shape}, but its shape is "
                f"{tuple(sites[name]['value'].shape)}."
            )
    if not hasattr(type(unwrap(sites["words"]["fn"])), "probs"):
        raise ContractError(
            "The distribution of the site 'words' must have `probs`, documents x words. "
            "Use the parts' Words or BagOfWords."
        )
