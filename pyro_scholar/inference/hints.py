"""The contract's rules for what a site tells the guide, in `infer={...}`: none is ignored."""

from __future__ import annotations

from collections.abc import Mapping, Sized
from difflib import get_close_matches
from numbers import Real
from typing import Any

from torch import Tensor

from pyro_scholar.core.sites import is_latent, is_per_document
from pyro_scholar.errors import listing, warn
from pyro_scholar.inference.saved_weights import ContractError

HINTS = ("axes", "point", "start", "spread", "zero_below")
PYROS_OWN = {"baseline", "is_auxiliary", "prior", "was_observed"}
SUMMARY_COLUMNS = {"site", "name", "mean", "sd", "lower", "upper", "method"}


def check_hints(name: str, site: Any, guide: type) -> None:
    hints = {key: value for key, value in site["infer"].items() if value is not None}
    known = {*HINTS, *PYROS_OWN, *getattr(guide, "hints", ())}
    for key in (str(key) for key in hints if key not in known and not str(key).startswith("_")):
        close = get_close_matches(key.lower(), HINTS, 1, 0.7)
        problem = f"The site {name!r} has the unknown hint {key!r}. The hints are {listing(HINTS)}."
        if close and guide.__module__.startswith("pyro_scholar."):
            raise ContractError(f"{problem} Did you mean {close[0]!r}?")
        warn(f"{problem} If your guide reads it, give its class `hints = [{key!r}]`.")
    idle = {"zero_below"} if not hints.get("point", name == "topics") else {"spread"}
    if not is_latent(site) or is_per_document(site):
        idle = set(HINTS) - {"axes"}
    if idle := idle & hints.keys():
        warn(
            f"The hint {listing(sorted(idle))} does nothing at the site {name!r}. Hints are for "
            'global latents: "zero_below" for point estimates, and "spread" for the others.'
        )
    if hints.get("point", True) not in (True, False):
        raise ContractError(f'The "point" of the site {name!r} must be True or False.')
    if not isinstance(hints.get("zero_below", 0), Real) or hints.get("zero_below", 0) < 0:
        raise ContractError(f'The "zero_below" of the site {name!r} must be a number, 0 or more.')
    _check_shapes(name, site)


def _check_shapes(name: str, site: Any) -> None:
    shape, axes, start = site["value"].shape, site["infer"].get("axes"), site["infer"].get("start")
    if axes is not None:
        named = isinstance(axes, Mapping) and all(isinstance(a, Sized) for a in axes.values())
        if not named or tuple(map(len, axes.values())) != shape or SUMMARY_COLUMNS & set(axes):
            raise ContractError(
                f'The "axes" of the site {name!r} must be a dict with the positions along each '
                f"dimension of {tuple(shape)}, and none named {listing(sorted(SUMMARY_COLUMNS))}."
            )
    if start is not None:
        fits = isinstance(start, Tensor) and start.dim() <= len(shape)
        fits = fits and all(
            a in (1, b) for a, b in zip(start.shape[::-1], shape[::-1], strict=False)
        )
        if not fits or not site["fn"].support.check(start.expand(shape)).all():
            raise ContractError(
                f'The "start" of the site {name!r} must be a tensor that expands to '
                f"{tuple(shape)}, with values that its prior allows."
            )
