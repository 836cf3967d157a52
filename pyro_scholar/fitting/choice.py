"""Which recipe a fit gets, and why."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pyro_scholar.analysis.state import RecipeChoice
from pyro_scholar.core.recipe import Recipe
from pyro_scholar.core.sites import Sites, is_latent, is_per_document, is_real, is_stock
from pyro_scholar.errors import listing, must_be
from pyro_scholar.parts.labels import Label
from pyro_scholar.parts.terms import TermWeights

NAMED: dict[str, Any] = {"fast": Recipe, "exact": Recipe.exact, "paper": Recipe.paper}


def is_open(wanted: object) -> bool:
    """Whether the choice is left to the model: by "auto", or by a dict of settings to change."""
    return isinstance(wanted, Mapping) or wanted == "auto"


def as_recipe(wanted: Any, chosen: str = "fast") -> Recipe:
    if is_open(wanted):
        changes = {} if wanted == "auto" else wanted
        if unknown := changes.keys() - vars(Recipe()).keys():
            raise must_be("recipe", f"made of the settings {listing(vars(Recipe()), 50)}", unknown)
        return NAMED[chosen](**changes)
    if isinstance(wanted, Recipe):
        return wanted
    if not isinstance(wanted, str) or wanted not in NAMED:
        raise must_be("recipe", '"auto", "fast", "exact", "paper", a Recipe or a dict', wanted)
    return NAMED[wanted]()


def with_changes(wanted: Any, **changes: Any) -> Any:
    if is_open(wanted):
        return changes if wanted == "auto" else {**wanted, **changes}
    return replace(as_recipe(wanted), **changes)


def name_of(wanted: Any) -> RecipeChoice:
    return RecipeChoice(wanted if isinstance(wanted, str) else "custom")


def choose(model: Any, sites: Sites) -> RecipeChoice:
    """The fast recipe was tuned on the stock story, and distorts whatever is added to it."""
    own = getattr(type(model), "default_recipe", None)
    if own is not None:
        if own not in NAMED:
            raise must_be("default_recipe", f"one of {listing(NAMED)}", own)
        return RecipeChoice(own, "the model asks for it")
    terms = [part.term for part in model.modules() if isinstance(part, TermWeights)]
    for part in model.modules():  # under the fast recipe, a label's terms have no sites
        if isinstance(part, Label) and part.covariates and not part.regression:
            terms += part.covariates.design.terms
    pooled = [term.name for term in terms if term.kind in ("group", "walk")]
    if pooled:
        return RecipeChoice("exact", f"the model learns how much to pool in {listing(pooled, 3)}")
    factors = [n for n, s in sites.items() if s["is_observed"] and s["infer"].get("is_auxiliary")]
    added = added_latents(sites) + factors
    if added:
        return RecipeChoice("exact", f"the model adds {listing(added, 3)} to the stock story")
    return RecipeChoice("fast", "the model has only the stock latents")


def added_latents(sites: Sites) -> list[str]:
    """Those beyond the stock story, whatever they are called.

    That story has the topics, one vector of logits behind theta, and the weights that its parts
    mark as theirs. A pooled term's spread is not among those.
    """
    latents = {name: site for name, site in sites.items() if is_latent(site)}
    shape = sites["theta"]["value"].shape
    logits = [
        name
        for name, site in latents.items()
        if is_per_document(site) and is_real(site["fn"]) and site["value"].shape == shape
    ]
    stock = {"topics", *logits[:1]}
    return [name for name, site in latents.items() if name not in stock and not is_stock(site)]
