"""The posterior of a latent that each document has, as a table."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import torch

from pyro_scholar.analysis.checking import quantities
from pyro_scholar.analysis.checking.posterior import NUMBERS, closed_form, positions, summarise
from pyro_scholar.analysis.fitted import Fitted, Scorer, blank_batch, scorers, stack, with_names
from pyro_scholar.core.arguments import check_level
from pyro_scholar.core.sites import Sites, is_discrete, is_latent
from pyro_scholar.errors import InputError, Option, listing
from pyro_scholar.inference.sampling import Noise, joint_draws

DRAWS = 1024  # a power of two, as a Sobol sequence needs
PROBES = 4  # of those, to see whether a posterior moves with other latents
MAX_DRAWN = 2**25  # numbers held at once


def latents(fit: Fitted, site: str, data: Any = None, level: float = 0.95) -> pd.DataFrame:
    """The guide's posterior of a per-document latent or deterministic site, such as "theta".

    The guide is shown the known values of any label whose column the data have. The result
    includes its uncertainty about the global latents.

    Drop a label's column to have the posterior given the text alone. The numbers come from a closed
    form, or from 1,024 evenly spread draws. With `refine_steps`, the global latents stay at their
    centres.

    Returns:
        `mean`, `sd`, `lower` and `upper`, by id. A vector has a row for each of its positions,
        which the column `topic`, or else `axis_0`, names. Rows that cannot be scored are NaN.
        A discrete latent has a row for each `value`, whose `mean` is that value's probability.
    """
    tails = (1 + check_level(level) * np.array([-1, 1])) / 2
    quantities.check_recipe(fit)
    return read_latents(fit, fit.state_.pair.read(blank_batch(fit))[0], site, data, tails)


def read_latents(
    fit: Fitted, model: Sites, site: str, data: Any, tails: np.ndarray
) -> pd.DataFrame:
    """What the guide says under any recipe, right or not. `model` is a run of the model."""
    known = quantities.sites_of(model, per_document=True)
    if not isinstance(site, str) or site not in known:
        is_global = isinstance(site, str) and site in quantities.sites_of(model, per_document=False)
        advice = " All documents share it: use posterior_summary or draws." if is_global else ""
        raise InputError(
            f"There is no per-document site {site!r:.60}. They are {listing(known, 30)}.{advice}"
        )
    if is_discrete(known[site]):
        return _probabilities(fit, site, known[site], data, tails)
    places = positions(quantities.axes_of(known[site], fit.schema_.n_topics))
    documents, width = quantities.with_labels(fit, data), len(places)
    rows, size = len(documents.corpus) * width, len(documents.data)
    advice = "Give fewer documents at a time in "
    quantities.reserve(f"The {rows:,} rows of {site!r}", 100 * rows, advice, Option("data"), ".")
    documents.warn_of_gaps()

    numbers, done = np.empty((size, width, len(NUMBERS))), 0
    noise, step = Noise(DRAWS, even=True), max(1, MAX_DRAWN // (DRAWS * width))
    for start in range(0, size, step):
        for scorer in scorers(fit, documents.data.take(np.arange(start, min(start + step, size)))):
            numbers[done : done + len(scorer.batch)] = _read(scorer, site, noise, tails)
            done += len(scorer.batch)
    table = places.iloc[np.tile(np.arange(width), len(documents.corpus))]
    table = table.set_axis(documents.corpus.ids.rename("id").repeat(width))
    columns = documents.to_all_rows(numbers).reshape(rows, len(NUMBERS)).T
    return with_names(fit, table.assign(**dict(zip(NUMBERS, columns, strict=True))))


def _probabilities(fit: Fitted, name: str, site: Any, data: Any, tails: np.ndarray) -> pd.DataFrame:
    documents = quantities.with_labels(fit, data)
    documents.warn_of_gaps()
    support = site["fn"].enumerate_support(expand=False)[:, 0]
    values = site["infer"].get("_names") or (
        range(len(support)) if support.dim() > 1 else support.long().tolist()
    )
    parts = (s.pair.read(s.batch)[1][name]["fn"].marginal for s in scorers(fit, documents.data))
    table = documents.frame(stack(parts, documents.data, len(values)).astype(float), values)
    index = table.index.repeat(len(values))
    p = table.to_numpy().ravel()
    ends = (np.where(np.isnan(p), p, 1 - p < tail) for tail in tails)
    numbers = dict(zip(NUMBERS, [p, np.sqrt((p * (1 - p)).clip(min=0)), *ends], strict=True))
    return pd.DataFrame({"value": [*values] * len(table), **numbers}, index)


def _read(scorer: Scorer, name: str, noise: Noise, tails: np.ndarray) -> np.ndarray:
    """Documents x positions x `NUMBERS`."""
    batch, pair = scorer.batch, scorer.pair

    def run(draw: int) -> Any:
        return noise.run(pair, batch, [name], range(draw, draw + 1))[name]

    def by_document(numbers: list[np.ndarray]) -> np.ndarray:
        return np.stack(numbers, -1).reshape(len(batch), -1, len(NUMBERS))

    with pair.isolated(), torch.no_grad():
        first, exact = run(0), None
        if is_latent(first) and (numbers := closed_form(first["fn"], tails)):
            # Only a posterior that no other latent moves is the marginal. Each document is
            # judged alone, so that its batch does not matter.
            densities = torch.stack([run(d)["fn"].log_prob(first["value"]) for d in range(PROBES)])
            is_still = (densities == densities[0]).all(0).reshape(len(batch), 1, 1).numpy()
            exact = by_document(numbers)
            if is_still.all():
                return exact
    draws = joint_draws(pair, batch, [name], noise)[name].reshape(DRAWS, -1)
    drawn = by_document(summarise(draws, tails, "hazen"))  # each draw is the middle of its slice
    return drawn if exact is None else np.where(is_still, exact, drawn)
