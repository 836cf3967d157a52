"""Joint draws of a model's latents, from the fit or by NUTS."""

from __future__ import annotations

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pyro_scholar.analysis.checking import quantities
from pyro_scholar.analysis.fitted import Fitted, blank_batch
from pyro_scholar.core.arguments import check_whole
from pyro_scholar.core.sites import Sites, is_discrete, is_latent, is_per_document
from pyro_scholar.errors import InputError, Option, listing, warn
from pyro_scholar.inference import nuts
from pyro_scholar.inference.diagnostics import diagnose

MAX_CELLS = 2_000_000  # documents x words, which every gradient of NUTS goes through
MAX_LATENT = 50_000  # numbers that it draws
USERS_WEIGHTS = ("label_weight",)  # part of the model, as those of the recipe are not
MAX_R_HAT, MIN_ESS = 1.05, 100
MAX_OTHER_R_HAT = 1.2  # of sites that were not asked for, whose worst of thousands is noisy


class Draws(dict[str, np.ndarray]):
    """{site: array}, draws first. Chains follow one another.

    ArviZ 0.23 takes them as
    `az.from_dict(posterior=draws.by_chain(), dims=draws.dims, coords=draws.coords)`.

    Attributes:
        dims, coords: The names of each site's further axes, and their positions, for ArviZ.
        chains: How many there are.
        diagnostics: From NUTS, each `site` with the worst `r_hat` and `ess` of its numbers.
        divergences: From NUTS, how many draws diverged.
    """

    dims: dict[str, list[str]]
    coords: dict[str, list[Any]]
    chains: int = 1
    diagnostics: pd.DataFrame | None = None
    divergences: int | None = None

    def by_chain(self) -> dict[str, np.ndarray]:
        """{site: chains x draws x ...}, with every chain cut to the shortest."""
        parts = {name: np.array_split(values, self.chains) for name, values in self.items()}
        return {name: np.stack([c[: len(p[-1])] for c in p]) for name, p in parts.items()}


def draws(
    fit: Fitted,
    n: int = 1000,
    sites: str | Sequence[str] | None = None,
    method: str = "guide",
    *,
    random_state: int = 0,
    data: Any = None,
    chains: int = 2,
    warmup: int = 200,
    target_accept: float = 0.8,
) -> Draws:
    """Joint draws of global latents and deterministic sites, so that any contrast has an interval.

    A fit holds as many draws as its recipe's `draws`, shuffled, and a larger `n` repeats them. A
    request that needs over half of the free memory is refused. A model that branches on a latent's
    value runs once for each draw, which takes seconds.

    NUTS runs on the model's own joint density, without the recipe's weights and dropout, and keeps
    any weights that have no prior as they were fitted. Its chains start at the fit, so R-hat does
    not show whether other topics would fit as well. Compare contrasts, since it also explores
    shifts that the words cannot decide. It warns of divergences, of a site asked for
    with an R-hat above 1.05 or an effective size below 100, and of any other with an R-hat above
    1.2. It refuses more than 2,000,000 documents x words, or 50,000 latent numbers.

    Args:
        n: The number of draws, of all chains together.
        sites: By default, all global sites but those with a value for each word. NUTS can also
            give a per-document site, with a row for each document.
        method: "guide" gives the fit's own posterior, as in `posterior_summary`. What has no
            interval there is the same in every draw. "nuts" draws every latent afresh, the topics
            too, and is for small problems.
        random_state: One seed gives the same joint draws, whichever sites are asked for.
        data: For NUTS, the documents to condition on. The default is the training corpus.
        chains, warmup: For NUTS, the chains, and the steps that each takes before its draws.
        target_accept: For NUTS. Nearer to 1, steps are smaller and fewer diverge.
    """
    n, seed = check_whole("n", n, 1), check_whole("random_state", random_state, 0)
    if method == "guide":
        if data is not None:
            problem = " is for NUTS. The fit's global latents are those of the training corpus."
            raise InputError(Option("data"), problem)
        quantities.check_recipe(fit)
        if fit.verdict_.withheld:
            raise InputError(fit.verdict_.withheld)
        quantities.warn_if_unchecked(fit)
        model = fit.state_.pair.read(blank_batch(fit))[0]
        names = quantities.choose(fit, model, sites)
        return _named(fit, model, quantities.global_draws(fit, model, names, n, seed))
    if method != "nuts":
        raise InputError(Option("method"), f' must be "guide" or "nuts", not {method!r:.60}.')
    chains, warmup = check_whole("chains", chains, 1), check_whole("warmup", warmup, 0)
    check_whole("n", n, 4 * chains)  # for R-hat
    if not isinstance(target_accept, Real) or not 0 < float(target_accept) < 1:
        problem = f" must lie between 0 and 1, not {target_accept!r:.60}."
        raise InputError(Option("target_accept"), problem)
    verbose = bool(getattr(fit, "verbose", False))
    schedule = nuts.Schedule(
        chains, warmup, math.ceil(n / chains), float(target_accept), seed, verbose
    )
    return _by_nuts(fit, n, sites, data, schedule)


def _by_nuts(fit: Fitted, n: int, sites: Any, data: Any, schedule: nuts.Schedule) -> Draws:
    pair = fit.state_.pair
    model = pair.read(blank_batch(fit))[0]
    names = quantities.choose(fit, model, sites, per_document=True)
    documents = quantities.with_labels(fit, data).with_words()
    documents.warn_of_unknown_words()
    size = len(documents.data)

    def numbers(site: Any) -> int:
        return size * site["value"][0].numel() if is_per_document(site) else site["value"].numel()

    latents = {name: numbers(site) for name, site in model.items() if is_latent(site)}
    latents = {name: count for name, count in latents.items() if not is_discrete(model[name])}
    _check_size(size, fit.schema_.n_words, sum(latents.values()))
    watched = {name: numbers(model[name]) for name in [*names, *latents]}
    quantities.reserve_draws(
        n + schedule.warmup, {name: 8 * count for name, count in watched.items()}
    )
    found, divergences = nuts.sample(pair, documents.data.batch(), watched, USERS_WEIGHTS, schedule)

    lengths = [len(part) for part in np.array_split(np.arange(n), schedule.chains)]
    values = {}
    for name in names:
        values[name] = np.concatenate([c[:k] for c, k in zip(found[name], lengths, strict=True)])
        if is_per_document(model[name]):
            by_document = values[name].swapaxes(0, 1)
            by_document = by_document.astype(np.promote_types(by_document.dtype, np.float32))
            values[name] = documents.to_all_rows(by_document).swapaxes(0, 1)
    result = _named(fit, model, values, documents.corpus.ids)
    rows = [(name, *diagnose(found[name])) for name in watched]
    result.diagnostics = table = pd.DataFrame(rows, columns=["site", "r_hat", "ess"])
    result.chains, result.divergences = schedule.chains, divergences
    _warn_if_poor(table, names, list(latents), divergences)
    return result


def _check_size(n_documents: int, n_words: int, n_latent: int) -> None:
    if n_documents * n_words > MAX_CELLS or n_latent > MAX_LATENT:
        raise InputError(
            f"This is too large for NUTS: {n_documents:,} documents x {n_words:,} words, with "
            f"{n_latent:,} latent numbers. The limits are {MAX_CELLS:,} documents x words and "
            f"{MAX_LATENT:,} numbers. Check the guide on a smaller fit, with fewer documents, "
            "words or topics: fit to corpus[np.random.default_rng(0).permutation(len(corpus))"
            "[:500]] with ps.Preprocessing(max_words=500), and compare both methods there."
        )


def _warn_if_poor(table: pd.DataFrame, asked: list[str], latent: list[str], diverged: int) -> None:
    rough = table["site"].isin(asked) & ((table["r_hat"] > MAX_R_HAT) | (table["ess"] < MIN_ESS))
    stuck = table["site"].isin(latent) & table["r_hat"].isna()
    if len(poor := table[rough | stuck | (table["r_hat"] > MAX_OTHER_R_HAT)]):
        warn(
            f"The chains have not mixed at {listing(poor['site'])}: R-hat is up to "
            f"{poor['r_hat'].max():.2f}, and the effective size down to {poor['ess'].min():.0f}. "
            "See the result's diagnostics, and raise ",
            *(Option("n"), " and ", Option("warmup"), "."),
        )
    if diverged:
        warn(
            f"{diverged:,} of the draws diverged, so NUTS may have missed part of the posterior, "
            "such as spreads near zero. Try ",
            *(Option("target_accept", 0.95), "."),
        )


def _named(fit: Fitted, model: Sites, values: dict[str, np.ndarray], ids: Any = ()) -> Draws:
    """An axis is shared if it is the topics, the words or the documents, and else a site's own."""
    schema, result = fit.schema_, Draws(values)
    common = {"topic": list(range(schema.n_topics)), "word": list(schema.vocabulary), "id": [*ids]}
    result.dims, result.coords = {}, {}
    for name in values:
        axes = {"id": ids} if is_per_document(model[name]) else {}
        result.dims[name] = []
        for axis, positions in (
            axes | dict(quantities.axes_of(model[name], schema.n_topics))
        ).items():
            key = axis if common.get(axis) == list(positions) else f"{name}_{axis}"
            result.dims[name].append(key)
            result.coords[key] = list(positions)
    return result
