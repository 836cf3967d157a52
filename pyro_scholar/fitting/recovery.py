"""Plant a truth, simulate a corpus from it and refit, several times."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch
from pyro import poutine
from scipy import sparse
from sklearn.preprocessing import normalize
from tqdm.auto import tqdm

from pyro_scholar.analysis.checking import recovery
from pyro_scholar.analysis.checking.latents import read_latents
from pyro_scholar.analysis.checking.quantities import global_draws
from pyro_scholar.analysis.checking.recovery import Arrays, Recovery
from pyro_scholar.analysis.checking.simulation import (
    Simulation,
    as_site_values,
    run_model,
    simulate,
)
from pyro_scholar.analysis.checking.symmetries import Symmetry, find_symmetries, used_rows
from pyro_scholar.analysis.fitted import Fitted, blank_batch, global_sites
from pyro_scholar.analysis.topics.matching import match_topics
from pyro_scholar.core.arguments import check_level, check_whole
from pyro_scholar.core.sites import Sites, is_latent, is_real
from pyro_scholar.errors import (
    InputError,
    Option,
    ScholarWarning,
    TrainingError,
    warn,
)
from pyro_scholar.fitting.build import build_for_prior
from pyro_scholar.fitting.run import train
from pyro_scholar.fitting.settings import as_dict
from pyro_scholar.parts.labels import as_mapping

DRAWS, FEWEST_DRAWS = 1000, 200
MAX_DRAWN = 20_000_000  # numbers, over all draws
LIFT = 1.5, 4.5  # the range of a planted word's weight in its topic
SIMILAR = 0.7  # a refit's topic that correlates less with the true one was not found


def recover(
    estimator: Any,
    data: Any = None,
    *,
    runs: int = 10,
    n_documents: int | None = None,
    length: Any = None,
    redraw: bool = True,
    values: Mapping[str, Any] | None = None,
    level: float = 0.95,
    random_state: int = 0,
) -> Recovery:
    """Simulate from the model and refit, to see each latent's recovered size and coverage.

    The true topics, and other sites with a value for each word, are the fitted ones. An estimator
    that is not fitted plants sparse topics, and needs `data`. Each run costs one fit.

    If a wide prior gives absurd corpora, narrow it or set that site in `values`. Every simulated
    document has all its labels. A refit standardises numeric covariates by its own documents, so
    `data` should be distributed like the training corpus. A model with `embeddings=` is refused,
    since a refit would put its centres on other axes than the truth's.

    Args:
        data, n_documents, length: The documents to simulate, as in `simulate`.
        runs: How many corpora to simulate and refit.
        redraw: Draw the small global latents from their priors in each run, so that right
            intervals cover at their level. If False, the truth is the fit itself.
        values: {site: value} for global sites that have that truth in every run.
        level: The intervals' level.
    """
    check_whole("runs", runs, 1)
    check_whole("random_state", random_state, 0)
    check_level(level)
    is_fitted = hasattr(estimator, "state_")
    if not is_fitted and not redraw:
        raise InputError(Option("redraw", False), " keeps the fitted latents, so fit first.")
    source = estimator if is_fitted else Fitted(build_for_prior(estimator, data))
    if source.schema_.meaning:
        problem = " is not supported here: a refit puts its centres on other axes than the truth's."
        raise InputError(Option("embeddings"), problem)
    settings = _settings(source, source.state_.origin.settings if is_fitted else as_dict(estimator))
    seeds = np.random.default_rng(random_state).integers(2**31, size=(runs, 3)).tolist()
    symmetries: dict[str, Symmetry] = {}
    numbers, rows, failures = [], [], []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ScholarWarning)
        bar = tqdm(seeds, "Refits", unit="run", disable=not estimator.verbose)
        for run, (of_truth, of_corpus, of_fit) in enumerate(bar):
            chosen = _plant(source, values or {}, is_fitted, of_truth) if redraw else values
            options = {"n_documents": n_documents, "length": length, "random_state": of_corpus}
            truth = simulate(source, data, values=chosen, **options)
            refit = type(estimator)(**settings | {"random_state": of_fit})
            try:
                refit.state_ = train(refit, truth.corpus, answers=_label_units(source))
            except (InputError, TrainingError) as error:
                failures.append(error)
                continue
            symmetries = symmetries or find_symmetries(source, truth)
            pairs = _pair_with_truth(
                truth.corpus.counts, truth.latents["topics"], refit.components_
            )
            order = pairs["match"].to_numpy()
            sides = _read(source, truth, refit, symmetries, level)
            numbers.append(recovery.compare(*sides, symmetries, order, level).assign(run=run))
            rows.append((run, refit.verdict_.converged, pairs["similarity"].min()))
    for note in {str(each.message): each.message for each in caught}.values():
        warn(note)
    if not rows:
        raise failures[0]
    table = pd.concat(numbers, ignore_index=True)
    table.insert(1, "run", table.pop("run"))
    done = pd.DataFrame(rows, columns=["run", "converged", "similarity"])
    notes = _notes(done, failures)
    return Recovery(recovery.summarise(table, symmetries), table, done, level, notes)


def _pair_with_truth(
    counts: sparse.csr_matrix, true: np.ndarray, found: np.ndarray
) -> pd.DataFrame:
    """Both sets of topics read each document alike, by the mean weight of its words.

    The true theta would not do, since a short text hides it even from the true topics. A word's
    mean over topics belongs to the background, and is taken out.
    """
    rates = normalize(counts.astype(float), "l1")
    readings = [rates @ (topics - topics.mean(axis=0)).T for topics in (true, found)]
    return match_topics(*readings).pairs


def _settings(source: Fitted, settings: dict[str, Any]) -> dict[str, Any]:
    """For counts, and with the same families: simulated values might suggest others."""
    labels = as_mapping(settings["labels"]).items()
    families = {name: own or source.schema_.states.get(f"family {name}") for name, own in labels}
    return settings | {"labels": families or None, "preprocessing": None, "verbose": False}


def _label_units(source: Fitted) -> dict[str, Any]:
    """A refit that standardised numeric labels anew would have its latents in other units."""
    schema, complete = source.schema_, {"known_share": 1.0}
    keys = (outcome.key for outcome in schema.outcomes.values() if not outcome.levels)
    return {key: schema.states[key] | complete for key in keys}


def _plant(source: Fitted, values: Mapping[str, Any], is_fitted: bool, seed: int) -> dict[str, Any]:
    """The global latents to set. `simulate` keeps the rest, unless these change their prior."""
    sites, schema = global_sites(source)[0], source.schema_
    chosen, held = as_site_values(values, sites), {}
    for name, site in sites.items():
        axes, shape = site["infer"].get("axes"), site["value"].shape
        is_large = "word" in axes if axes else schema.n_words in shape
        if is_fitted and is_latent(site) and (is_large or site["infer"].get("point")):
            held[name] = site["value"]
    with source.state_.pair.isolated(seed), torch.no_grad():
        if not is_fitted and is_latent(topics := sites["topics"]) and is_real(topics["fn"]):
            owners = torch.randperm(schema.n_words) % schema.n_topics
            lifts = torch.empty(schema.n_words).uniform_(*LIFT)
            chosen.setdefault("topics", lifts * (owners == torch.arange(schema.n_topics)[:, None]))
        drawn = run_model(poutine.condition(source.model_, held | chosen), blank_batch(source))
    # A site that was conditioned on is no longer latent.
    return {n: drawn[n]["value"] for n in sites if is_latent(drawn[n])} | chosen


def _read(
    source: Fitted, truth: Simulation, refit: Any, symmetries: dict[str, Symmetry], level: float
) -> tuple[Arrays, Arrays]:
    """The true and the found values of each site, with the same levels."""
    true, found = dict[str, np.ndarray](), dict[str, np.ndarray]()
    before, after = global_sites(source)[0], global_sites(refit)[0]
    used = used_rows(source, truth)
    # To measure a recipe's errors, this reads the guide even where `draws` would refuse to.
    run = refit.state_.pair.read(blank_batch(refit))[0]
    drawn = _draws(refit, run, [n for n in after if n in symmetries and not symmetries[n].left_out])
    for name, own in symmetries.items():
        if own.left_out:
            continue
        value = truth.latents[name]
        if own.per_document:
            tails = np.array([1 - level, 1 + level]) / 2
            table = read_latents(refit, run, name, None, tails)[["mean", "lower", "upper"]]
            true[name], found[name] = value, table.to_numpy(float).T.reshape(3, *value.shape)
            continue
        draws = drawn[name]
        if value.ndim and 0 not in own.topic_axes:
            places = _places(before[name], after[name])
            rows = np.flatnonzero((places >= 0) & used.get(name, True))
            value, draws = value[rows], draws[:, places[rows]]
        if value.shape != draws.shape[1:] or not value.size:
            warn(f"{name!r} has another shape in a refit, which is left out. Name its axes.")
            continue
        true[name], found[name] = value, draws
    return true, found


def _draws(refit: Any, run: Sites, names: list[str]) -> Arrays:
    """Draws of global sites, and just one of a point estimate."""
    two = global_draws(refit, run, names, 2, seed=0)
    found = {name: two[name][:1] for name in names if np.array_equal(*two[name])}
    if rest := [name for name in names if name not in found]:
        affordable = MAX_DRAWN // sum(two[name][0].size for name in rest)
        found |= global_draws(refit, run, rest, min(max(affordable, FEWEST_DRAWS), DRAWS), seed=0)
    return found


def _places(before: Any, after: Any) -> np.ndarray:
    """Where each row of a site lies in a refit, whose corpus may lack some levels, or else -1."""
    if before["infer"].get("axes"):
        old, new = ([*next(iter(site["infer"]["axes"].values()))] for site in (before, after))
        if old != new:
            places = {level: place for place, level in enumerate(new)}
            return np.array([places.get(level, -1) for level in old])
    size = len(before["value"])
    return np.arange(size) if size == len(after["value"]) else np.full(size, -1)


def _notes(runs: pd.DataFrame, failures: list[Any]) -> list[str]:
    notes = [f"{(~runs['converged']).sum()} of {len(runs)} refits had not converged."]
    if lost := (runs["similarity"] < SIMILAR).sum():
        notes.append(
            f"{lost} of {len(runs)} refits missed a true topic (a correlation under {SIMILAR}), "
            "which lowers the figures of every site that has topics."
        )
    if failures:
        notes.append(f"Refits that failed, and are left out: {len(failures)}. {failures[0]}")
    return notes
