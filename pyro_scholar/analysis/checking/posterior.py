"""The posteriors of the global latents, as a table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyro.distributions as dist
import torch
from scipy import stats
from torch.distributions import transforms

from pyro_scholar.analysis.checking import quantities
from pyro_scholar.analysis.fitted import Fitted, blank_batch, with_names
from pyro_scholar.core.arguments import check_level
from pyro_scholar.core.noise import NORMALS
from pyro_scholar.core.sites import Sites, unwrap
from pyro_scholar.errors import InputError, listing
from pyro_scholar.inference.sampling import Noise, base_of

DRAWS = 1000
MAX_DRAWN = 250_000  # numbers in all, so that their draws fit in a gigabyte
NODES = 41  # of Gauss-Hermite quadrature, which gives a log-normal's moments to rounding error
NUMBERS = ["mean", "sd", "lower", "upper"]


def posterior_summary(
    fit: Fitted, level: float = 0.95, sites: str | Sequence[str] | None = None
) -> pd.DataFrame:
    """The posterior of each global quantity, with a row for each of its numbers.

    It needs the exact recipe, and its intervals assume the model and take its topics as known.
    To test whether a covariate matters, use `effects`.

    Args:
        sites: The sites to give. By default, all but those with a value for each word.

    Returns:
        `site`; its axes, such as `level` and `topic`, or else `axis_0`, ...; `mean`, `sd`, `lower`,
        `upper`; and `method`: "draws", "exact" for a closed form, or "point" for an estimate with
        no interval.
    """
    check_level(level)
    model, guide = fit.state_.pair.read(blank_batch(fit))
    names = quantities.choose(fit, model, sites)
    posterior = unwrap(guide["topics"]["fn"]) if "topics" in guide else None
    if names != ["topics"] or not isinstance(posterior, dist.Delta):
        quantities.check_recipe(fit)  # any recipe finds the most probable topics
        quantities.warn_if_unchecked(fit)
    tails = np.array([(1 - level) / 2, (1 + level) / 2])
    pair = fit.state_.pair
    found: dict[str, tuple[str, Any]] = {}
    with pair.isolated(), torch.no_grad():
        drawn_guide = pair.run(blank_batch(fit))[1]
        noise = Noise(2, given=fit.state_.draws)
        first, second = (noise.run(pair, blank_batch(fit), names, range(2), at) for at in (0, 1))
        for name in names:
            value = first[name]["value"]
            is_sampled = len(fit.state_.draws.get(name, ())) > 1
            if is_sampled:
                continue
            if torch.equal(value, second[name]["value"]):
                found[name] = "point", [value.detach().flatten().numpy(), *[np.nan] * 3]
            elif name in guide and (numbers := _exact(guide[name], drawn_guide[name], tails)):
                found[name] = "exact", numbers
    found |= _from_draws(fit, model, [name for name in names if name not in found], tails)
    tables = [_table(fit, name, model[name], *found[name]) for name in names]
    table = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
    axes = [column for column in table if column not in ("site", *NUMBERS, "method")]
    return with_names(fit, table.reindex(columns=["site", *axes, *NUMBERS, "method"]))


def _exact(site: Any, redrawn: Any, tails: np.ndarray) -> list[np.ndarray] | None:
    posterior, centre = site["fn"], site["value"]
    if not torch.equal(posterior.log_prob(centre), redrawn["fn"].log_prob(centre)):
        return None  # it moves with another latent's draw, so it is not the marginal
    return closed_form(posterior, tails)


def closed_form(posterior: Any, tails: np.ndarray) -> list[np.ndarray] | None:
    """For a Normal carried through maps that act on each number alone, and so keep quantiles."""
    base, maps = base_of(posterior)
    if not isinstance(base, NORMALS) or not all(map(_is_elementwise, maps)):
        return None
    loc, scale = base.mean.double(), base.stddev.double()

    def at(noise: float) -> np.ndarray:
        value = transforms.ComposeTransform(maps)(loc + scale * float(noise))
        return value.expand(posterior.shape()).flatten().numpy()

    nodes, weights = np.polynomial.hermite_e.hermegauss(NODES if maps else 2)
    rule = list(zip(nodes, weights / weights.sum(), strict=True))
    mean: Any = sum(weight * at(node) for node, weight in rule)
    variance = sum(weight * (at(node) - mean) ** 2 for node, weight in rule)
    return [mean, np.sqrt(variance), *np.sort([at(z) for z in stats.norm.ppf(tails)], axis=0)]


def _is_elementwise(transform: Any) -> bool:
    if isinstance(transform, transforms.ComposeTransform):
        return all(map(_is_elementwise, transform.parts))
    if isinstance(transform, transforms.IndependentTransform):
        return _is_elementwise(transform.base_transform)
    if isinstance(transform, transforms.ReshapeTransform):
        return True
    return bool(transform.bijective and transform.domain.event_dim == 0)


def _from_draws(
    fit: Fitted, model: Sites, names: list[str], tails: np.ndarray
) -> dict[str, tuple[str, Any]]:
    if (size := sum(model[name]["value"].numel() for name in names)) > MAX_DRAWN:
        raise InputError(
            f"The sites {listing(names)} have {size:,} numbers to summarise by "
            f"draws, and the limit is {MAX_DRAWN:,}. Name fewer or smaller ones in sites=."
        )
    draws = quantities.global_draws(fit, model, names, DRAWS, seed=0)
    return {name: ("draws", summarise(d.reshape(DRAWS, -1), tails)) for name, d in draws.items()}


def summarise(draws: np.ndarray, tails: np.ndarray, rule: Any = "linear") -> list[np.ndarray]:
    """`NUMBERS` for each column. `rule` is NumPy's, for quantiles."""
    draws = draws.astype(np.promote_types(draws.dtype, np.float32), copy=False)
    moments = draws.mean(0, np.float64), draws.std(0, np.float64, ddof=1)
    return [*moments, *np.quantile(draws, tails, 0, method=rule)]


def positions(axes: Mapping[str, Sequence[Any]]) -> pd.DataFrame:
    """A row for each number of a site, with a column for each of its axes."""
    if not axes:
        return pd.DataFrame(index=range(1))
    places = pd.MultiIndex.from_product([list(a) for a in axes.values()], names=list(axes))
    return places.to_frame(index=False)


def _table(fit: Fitted, name: str, site: Any, method: str, numbers: Any) -> pd.DataFrame:
    table = positions(quantities.axes_of(site, fit.schema_.n_topics))
    if len(table.columns):  # nullable types, since other sites leave these columns empty
        table = table.convert_dtypes()
    columns = {key: np.asarray(value, float) for key, value in zip(NUMBERS, numbers, strict=True)}
    return table.assign(site=name, **columns, method=method)
