"""The posteriors of the global latents, as a table."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import stats
from torch.distributions import transforms

from pyro_scholar.analysis.fitted import Fitted, blank_batch, global_sites, with_names
from pyro_scholar.core.arguments import check_level
from pyro_scholar.core.sites import is_deterministic, is_latent, unwrap
from pyro_scholar.errors import InputError, listing
from pyro_scholar.inference.pair import Pair

DRAWS = 1000
MAX_DRAWN = 250_000  # numbers in all, so that their draws fit in a gigabyte
NODES = 41  # of Gauss-Hermite quadrature, which gives a log-normal's moments to rounding error
NUMBERS = ["mean", "sd", "lower", "upper"]
NORMALS = (
    torch.distributions.Normal,
    torch.distributions.MultivariateNormal,
    torch.distributions.LowRankMultivariateNormal,
)


def posterior_summary(
    fit: Fitted, level: float = 0.95, sites: str | Sequence[str] | None = None
) -> pd.DataFrame:
    """The guide's posterior of each global quantity, with a row for each of its numbers.

    These intervals are the guide's, and can be far too narrow: docs/checking.md measures them.
    To test whether a covariate matters, use `effects`.

    Args:
        sites: The sites to give. By default, all but those with a value for each word.

    Returns:
        `site`; its axes, such as `level` and `topic`, or else `axis_0`, ...; `mean`, `sd`, `lower`,
        `upper`; and `method`: "exact", "draws", or "point" for an estimate with no interval.
    """
    check_level(level)
    model, guide = global_sites(fit)
    known = [name for name, site in model.items() if is_latent(site) or is_deterministic(site)]
    if sites is None:
        names = [name for name in known if not _has_words(model[name], fit.schema_.n_words)]
    else:
        names = [sites] if isinstance(sites, str) else list(dict.fromkeys(sites))
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"There is no global site {unknown[0]!r}. They are {listing(known, 30)}.")

    tails = np.array([(1 - level) / 2, (1 + level) / 2])
    pair = fit.state_.pair
    batch = blank_batch(fit)
    found: dict[str, tuple[str, Any]] = {}
    with pair.isolated(), torch.no_grad():
        drawn_model, drawn_guide = pair.run(batch)
        for name in names:
            centre = model[name]["value"]
            if torch.equal(centre, drawn_model[name]["value"]):
                found[name] = "point", [centre.detach().flatten().numpy(), *[np.nan] * 3]
            elif name in guide and (numbers := _exact(guide[name], drawn_guide[name], tails)):
                found[name] = "exact", numbers
        rest = {name: model[name]["value"].numel() for name in names if name not in found}
        found |= {name: ("draws", n) for name, n in _from_draws(pair, batch, rest, tails).items()}
    tables = [_table(name, model[name], *found[name]) for name in names]
    table = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
    axes = [column for column in table if column not in ("site", *NUMBERS, "method")]
    return with_names(fit, table.reindex(columns=["site", *axes, *NUMBERS, "method"]))


def _has_words(site: Any, n_words: int) -> bool:
    axes = site["infer"].get("axes")
    return "word" in axes if axes else n_words in site["value"].shape


def _exact(site: Any, redrawn: Any, tails: np.ndarray) -> list[np.ndarray] | None:
    """For a Normal carried through maps that act on each number alone, and so keep quantiles."""
    posterior, centre = site["fn"], site["value"]
    if not torch.equal(posterior.log_prob(centre), redrawn["fn"].log_prob(centre)):
        return None  # it moves with another latent's draw, so it is not the marginal
    base, maps = unwrap(posterior), list[Any]()
    while isinstance(base, torch.distributions.TransformedDistribution):
        base, maps = unwrap(base.base_dist), [*base.transforms, *maps]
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
    return bool(transform.bijective and transform.domain.event_dim == 0)


def _from_draws(
    pair: Pair, batch: Any, sizes: dict[str, int], tails: np.ndarray
) -> dict[str, list[np.ndarray]]:
    if sum(sizes.values()) > MAX_DRAWN:
        raise InputError(
            f"The sites {listing(sizes)} have {sum(sizes.values()):,} numbers to summarise by "
            f"draws, and the limit is {MAX_DRAWN:,}. Name fewer or smaller ones in sites=."
        )
    draws = {name: np.empty((DRAWS, size), np.float32) for name, size in sizes.items()}
    for draw in range(DRAWS if sizes else 0):
        model = pair.run(batch)[0]
        for name, values in draws.items():
            values[draw] = model[name]["value"].detach().flatten().numpy()
    return {n: [v.mean(0), v.std(0, ddof=1), *np.quantile(v, tails, 0)] for n, v in draws.items()}


def _table(name: str, site: Any, method: str, numbers: Any) -> pd.DataFrame:
    shape = site["value"].shape
    axes = site["infer"].get("axes") or {f"axis_{d}": range(n) for d, n in enumerate(shape)}
    table = pd.DataFrame(index=range(shape.numel()))
    if axes:  # nullable types, since other sites leave these columns empty
        places = pd.MultiIndex.from_product([list(a) for a in axes.values()], names=list(axes))
        table = places.to_frame(index=False).convert_dtypes()
    columns = {key: np.asarray(value, float) for key, value in zip(NUMBERS, numbers, strict=True)}
    return table.assign(site=name, **columns, method=method)
