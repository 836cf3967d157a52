"""Check, before any training, that a model and guide are what the library can fit and read."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from pyro import poutine
from pyro.distributions import Delta, DirichletMultinomial, MaskedDistribution, constraints
from pyro.poutine.util import site_is_subsample
from torch import Tensor

from pyro_scholar.core.recipe import Recipe
from pyro_scholar.core.sites import (
    PLATE,
    Sites,
    is_deterministic,
    is_discrete,
    is_latent,
    is_per_document,
    is_real,
    unwrap,
)
from pyro_scholar.core.tracebacks import explain
from pyro_scholar.data.batch import Batch, Dataset, hide_outcomes
from pyro_scholar.data.metadata.outcomes import Observed
from pyro_scholar.errors import InputError, Option, listing, warn
from pyro_scholar.inference.hints import check_hints
from pyro_scholar.inference.pair import Pair, isolated
from pyro_scholar.inference.saved_weights import (
    ContractError,
    check_frozen,
    check_names,
    check_parameters,
    only_saved,
)

CORPUS_SIZE = 1000  # that a probe claims to stand for, which shows whether a plate is the batch's
# What Pyro's own errors mean for an author.
REMEDIES = {
    f"Multiple sample sites named '{PLATE}'": "Enter `with batch.plate:` only once.",
    "Multiple sample sites": "Give each site its own name, and call each part once.",
    "Shape mismatch inside plate": "Declare the dimensions that one document has with "
    ".to_event(), as in dist.Normal(loc, scale).to_event(1).",
    "collide at dim": "Put no plate around batch.plate: declare that dimension with .to_event().",
    "'Gaussian' object has no": "Under the exact recipe a document's posterior is structured. To "
    "build on a diagonal one, give your guide's class `diagonal = True`.",
    "Cannot transform": "The guide cannot reach that latent's support. Sample a Normal, and "
    "transform it in a pyro.deterministic.",
}


def check_model(model: Any, guide: type, data: Dataset, n_topics: int) -> Sites:
    """Trace the model alone. Two batch sizes show which sites grow with the documents."""
    check_frozen(model, "model")
    small, large = (_probe(data, size) for size in (2, 3))
    with isolated(), torch.no_grad():
        before, nodes = (_trace(model, batch) for batch in (small, large))
        check_parameters(nodes, model, "model")
        sites = {n: s for n, s in nodes.items() if s["type"] == "sample"}
        for name, site in sites.items():
            _check_site(name, site, before.get(name, site), len(large))
            check_hints(name, site, guide)
        _check_required(sites, len(large), n_topics, data.matrix.shape[1])
        outcomes = {key: c for key, c in data.columns.items() if isinstance(c, Observed)}
        _check_outcomes(model, small, outcomes)
        _check_independence(model, small, sites)
        with only_saved(model):
            _trace(model, small)
    return sites


def check_guide(pair: Pair, data: Dataset) -> None:
    """Trace the pair. This also makes any parameter that a user's guide builds on first use."""
    check_frozen(pair.guide, "guide")
    batch = _probe(data, 2)
    with torch.no_grad(), _explained("guide"), poutine.trace(param_only=True) as parameters:
        model, guide = pair.run(batch)
    check_names(pair)
    check_parameters(parameters.trace.nodes, pair.modules, "guide")
    unguided = [name for name, site in model.items() if is_latent(site) and name not in guide]
    if unguided:
        problem = f"The guide does not sample {listing(unguided)}. Add each to the guide, or use "
        option = Option("guide", "amortized", 'guide="amortized"')
        raise ContractError(problem, option, ", which follows any model.")
    for name, site in guide.items():
        if is_latent(site) and not site["infer"].get("is_auxiliary"):
            _check_posterior(name, site, model.get(name))


def check_weights(pair: Pair, data: Dataset, recipe: Recipe) -> None:
    """A latent's prior and posterior make one KL term only if they have one weight and one mask."""
    batch = replace(_probe(data, 2), progress=0.5)
    with pair.isolated(), pair.weigh(recipe, batch):
        model, guide = pair.read(batch)
    latents = {name: site for name, site in guide.items() if is_latent(site)}
    for name in latents.keys() & model.keys():
        ours, theirs = (
            torch.as_tensor(s["scale"]).double() * (True if s["mask"] is None else s["mask"])
            for s in (guide[name], model[name])
        )
        if not isinstance(guide[name]["fn"], Delta) and not torch.allclose(ours, theirs):
            raise ContractError(
                f"The model and the guide scale or mask {name!r} differently, which would give its "
                "posterior the wrong width. Use the same poutine.scale or poutine.mask in both."
            )
    weights = [s["weight"] for s in latents.values() if "weight" in s and not is_per_document(s)]
    unweighed = [n for n, site in latents.items() if n not in model and "weight" not in site]
    if unweighed and any(weight.value != 1 for weight in weights):
        warn(
            f"The guide's auxiliary sites {listing(unweighed)} have a weight of 1. If they stand "
            "for latents that the model samples inside PriorWeight, sample them inside it too."
        )


def _probe(data: Dataset, size: int) -> Batch:
    return replace(data.take(np.arange(size) % len(data)).batch(), corpus_size=CORPUS_SIZE)


@contextmanager
def _explained(kind: str) -> Iterator[None]:
    """Turn any failure into a message with the author's line. The traceback stays as its cause."""
    try:
        yield
    except Exception as error:
        # Each trace that an error passes through wraps it in another.
        cause = error
        while type(cause.__cause__) is type(cause) or isinstance(cause.__cause__, InputError):
            cause = cause.__cause__
        if isinstance(cause, InputError):
            raise cause from None
        remedy = next((text for sign, text in REMEDIES.items() if sign in str(cause)), "")
        message = re.sub(r" at site (.+) dim -\d+, ", r" at the site '\1', ", explain(cause))
        raise ContractError(f"The {kind} failed{message} {remedy}".strip()) from cause


def _trace(model: Any, batch: Batch) -> Sites:
    with _explained("model"):
        nodes = poutine.trace(model).get_trace(batch).nodes
    return {name: site for name, site in nodes.items() if not site_is_subsample(site)}


def _check_site(name: str, site: Any, smaller: Any, size: int) -> None:
    distribution, local = site["fn"], is_per_document(site)
    with _explained(f"distribution of {name!r} needs a `support`. Asking for it"):
        has_no_gradient = is_discrete(site)
    if has_no_gradient and name == "words":
        raise ContractError("The site 'words' is not observed. Give it obs=batch.words.")
    if has_no_gradient and not (local and distribution.has_enumerate_support):
        raise ContractError(
            f"The latent {name!r} is discrete, and cannot be summed out. That needs a site in the "
            "plate with one of a few values for each document, such as a Categorical or a "
            "Bernoulli. Or else relax it, to a Beta or a Dirichlet. If it is data, pass obs=."
        )
    if not local and site["value"].shape != smaller["value"].shape:
        raise ContractError(
            f"The site {name!r} has a value for each document but lies outside their plate, so "
            "it would be taken for one that they share. Move it inside `with batch.plate:`."
        )
    if local and (name == "topics" or site["infer"].keys() & {"axes", "point", "start"}):
        raise ContractError(
            f"The site {name!r} holds weights that all documents share, but lies inside their "
            "plate, where each would get its own. Move it above `with batch.plate:`."
        )
    frames = site["cond_indep_stack"]
    if any(f.name == PLATE and (f.full_size, f.dim) != (CORPUS_SIZE, -1) for f in frames):
        raise ContractError(
            f"The site {name!r} lies in a plate that does not know the corpus's size, so the "
            "documents would weigh too little against the priors. Use `with batch.plate:`."
        )
    if is_deterministic(site):
        if local and site["value"].shape[:1] != (size,):
            raise ContractError(
                f"The site {name!r} lies in the plate but has no row for each document. Move it "
                "above `with batch.plate:`."
            )
        return
    if local and len(frames) > 1:
        raise ContractError(
            f"The site {name!r} lies in a second plate among the documents. Remove that plate, "
            "and declare its dimension with .expand([n]).to_event(1)."
        )
    planned = [1] * max((-frame.dim for frame in frames if frame.vectorized), default=0)
    for frame in (frame for frame in frames if frame.vectorized):
        planned[frame.dim] = frame.size
        if frame.name != PLATE and frame.size != frame.full_size:
            raise ContractError(
                f"The site {name!r} lies in a subsampled plate, which the guide would not follow. "
                "Sample all of it, and index it with batch[column]."
            )
    if (shape := tuple(_log_prob(name, site).shape)) != tuple(planned):
        raise ContractError(
            f"The log density of the site {name!r} has the shape {shape}, where its plates call "
            f"for {tuple(planned)}. Declare its other dimensions with .to_event(), or drop one of "
            "size 1 with x[..., 0]."
        )


def _log_prob(name: str, site: Any) -> Tensor:
    with _explained(f"log density of the site {name!r}"):
        return site["fn"].log_prob(site["value"])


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
    words = unwrap(sites["words"]["fn"])
    if not hasattr(type(words), "probs") and not isinstance(words, DirichletMultinomial):
        raise ContractError(
            "The distribution of the site 'words' must have `probs`, documents x words. "
            "Use the parts' Words or BagOfWords, or Pyro's DirichletMultinomial."
        )


def _check_outcomes(model: Any, batch: Batch, outcomes: Mapping[str, Observed]) -> None:
    """A column that the model observes is unknown for some documents, and for all in scoring."""
    sites = _trace(model, hide_outcomes(batch, 1.0)) if outcomes else {}
    for name, (values, known) in outcomes.items():
        site = sites.get(name)
        if site is None or not site["is_observed"]:
            raise ContractError(
                f"The model asks for an outcome but does not observe the site {name!r}. In the "
                "plate, add pyro.sample(outcome.key, ..., obs=values), without obs_mask."
            )
        distribution = site["fn"]
        unmasked = site["mask"] is None or torch.as_tensor(site["mask"]).any()
        if unmasked or isinstance(distribution, MaskedDistribution):
            raise ContractError(
                f"The site {name!r} must be masked where its value is unknown, or a filler would "
                "count as data. Put it inside `with pyro.poutine.mask(mask=known):`, where "
                "`values, known = batch[outcome]`, and do not mask its distribution."
            )
        # A support that does not depend on the parameters can be held to the whole column.
        support: Any = getattr(type(unwrap(distribution)), "support", None)
        is_fixed = isinstance(support, constraints.Constraint) and isinstance(values, np.ndarray)
        if is_fixed and not constraints.is_dependent(support):
            outside = ~support.check(torch.as_tensor(values[known]))
            if outside.any():
                raise ContractError(
                    f"The site {name!r} observes {values[known][outside.numpy()].flat[0]:.3g}, "
                    f"which a {type(unwrap(distribution)).__name__} cannot give. Check the "
                    'family\'s `values`: "real" ones are standardised, and "count" ones are not.'
                )


def _check_independence(model: Any, batch: Batch, larger: Sites) -> None:
    """With the same latents, every site must be the same when the batch's last document goes."""

    def cut(site: Any, tensor: Tensor) -> Tensor:
        return tensor[: len(batch)] if is_per_document(site) else tensor

    latents = {name: cut(site, site["value"]) for name, site in larger.items() if is_latent(site)}
    sites = _trace(poutine.condition(model, latents), batch)
    for name in (name for name in larger if name in sites):
        now, then = (
            site["value"] if is_deterministic(site) else _log_prob(name, site)
            for site in (sites[name], larger[name])
        )
        if not torch.allclose(now, cut(larger[name], then), rtol=1e-3, atol=1e-3, equal_nan=True):
            raise ContractError(
                f"The site {name!r} changes with the other documents in the batch, or from run to "
                "run. Look for a sum or softmax over dimension 0, which is the documents, and for "
                "noise that does not come from pyro.sample."
            )


def _check_posterior(name: str, site: Any, prior: Any) -> None:
    if prior is None or not is_latent(prior):
        raise ContractError(
            f"The guide samples {name!r}, which is not a latent of the model. Remove it, or mark "
            'it with infer={"is_auxiliary": True}.'
        )
    shapes = [(tuple(s["fn"].batch_shape), tuple(s["fn"].event_shape)) for s in (site, prior)]
    plates = [
        [f.full_size for f in s["cond_indep_stack"] if f.name == PLATE] for s in (site, prior)
    ]
    if shapes[0] != shapes[1] or plates[0] != plates[1]:
        where = "inside" if is_per_document(prior) else "outside"
        raise ContractError(
            f"The guide must sample {name!r} as the model does: {where} `with batch.plate:`, with "
            f"the batch and event shapes {shapes[1]}. It has {shapes[0]}."
        )
    if is_discrete(prior) and not hasattr(site["fn"], "marginal"):
        problem = f"This guide does not sum over the discrete latent {name!r}. Use "
        raise ContractError(problem, Option("guide", "amortized", 'guide="amortized"'), ".")
    is_normal = isinstance(unwrap(site["fn"]), torch.distributions.Normal)
    if is_normal and not is_real(prior["fn"]):
        raise ContractError(
            f"The guide's Normal for {name!r} can leave the prior's support. Transform it, as "
            "dist.LogNormal does."
        )
