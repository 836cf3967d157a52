"""Which recipe a fit gets, and why."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pyro_scholar.analysis.state import Choice
from pyro_scholar.core.recipe import Recipe
from pyro_scholar.core.sites import Sites, is_latent
from pyro_scholar.errors import listing, must_be
from pyro_scholar.parts.labels import Label
from pyro_scholar.parts.priors import Deviations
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


def name_of(wanted: Any) -> Choice:
    return Choice(wanted if isinstance(wanted, str) else "custom")


def choose(model: Any, sites: Sites) -> Choice:
    """The fast recipe was tuned on the stock story, and distorts whatever is added to it."""
    if (own := getattr(type(model), "default_recipe", None)) is not None:
        if own not in NAMED:
            raise must_be("default_recipe", f"one of {listing(NAMED)}", own)
        return Choice(own, "the model asks for it")
    terms = [part.term for part in model.modules() if isinstance(part, TermWeights)]
    labels = [part for part in model.modules() if isinstance(part, Label)]
    terms += [term for part in labels if part.covariates for term in part.covariates.design.terms]
    if pooled := [term.name for term in terms if term.kind in ("group", "walk")]:
        return Choice("exact", f"the model learns how much to pool in {listing(pooled, 3)}")
    factors = {n for n, s in sites.items() if s["is_observed"] and s["infer"].get("is_auxiliary")}
    latents = added_latents(model, sites)
    if added := [name for name in sites if name in factors or name in latents]:
        return Choice("exact", f"the model adds {listing(added, 3)} to the stock story")
    return Choice("fast", "the model has only the stock latents")


def added_latents(model: Any, sites: Sites) -> list[str]:
    """Those that are not the stock story's: a model's own, and the spreads of pooled terms."""
    labels = (part for part in model.modules() if isinstance(part, Label))
    keys = tuple(f"{part.outcome.key}." for part in labels if part.regression)
    stock = {
        "topics",
        "r",
        "meaning.centres",
        "meaning.noise",
        *(name for name in sites if name.startswith(keys)),
    }
    for part in model.modules():
        if isinstance(part, TermWeights):
            stock |= {part.site, f"{part.site}.embedding", f"{part.site}.local_scale"}
        elif isinstance(part, Deviations) and part.site == "topics":
            stock.add("topics.local_scale")
    return [name for name, site in sites.items() if is_latent(site) and name not in stock]
