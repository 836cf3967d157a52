"""Set a refit's latents beside the truth, and sum up over refits."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from pyro_scholar.analysis.checking.symmetries import Symmetry

MAX_NUMBERS = 5000  # of one site in one run; a larger site is sampled
MEASURES = ["size", "size_se", "coverage", "coverage_se", "width", "correlation"]
Arrays = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False, repr=False)
class Recovery:
    """How well refits found a known truth. `print` shows the table and the notes.

    Different values of the latents can give the very same documents, and no fit can tell those
    apart. Such cases are found by changing each latent and looking, and the estimate is lined up
    with the truth before the two are compared. Other symmetries are not found: to check what is
    decided in such a model, record it with `pyro.deterministic`.

    What `compared` may say:
        topics matched: An axis is named "topic", or has size K and must be reordered with the
            topics.
        centred: A constant along an axis changes nothing, or another site can absorb it. A centred
            latent of the documents, such as r, has no coverage, so read theta.
        sign and scale set: Two latents act only through their product. The smaller gets the true
            scale, so the larger shows the product's size.
        left out: Another site can stand in for it, it can rotate with another, it is a Cholesky
            factor, or it is discrete. The order of clusters is not matched.

    Attributes:
        table: A row for each `site`: `size`, the slope of estimate on truth; the `coverage` of its
            intervals; their standard errors over runs, `size_se` and `coverage_se`; the intervals'
            mean `width`; the `correlation` of estimate and truth; and how they were `compared`.
        numbers: What was compared: `site`, `run`, `truth`, `estimate`, `lower` and `upper`.
        runs: For each `run`, whether it `converged`, and the `similarity` of its worst topic to
            the true one.
        level: The intervals' level.
        notes: What to know before reading the table.
    """

    table: pd.DataFrame
    numbers: pd.DataFrame
    runs: pd.DataFrame
    level: float
    notes: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        table = self.table.to_string(index=False, float_format="{:.2f}".format, na_rep="")
        return "\n".join([table, "", *self.notes])


def compare(
    truth: Arrays,
    found: Arrays,
    symmetries: Mapping[str, Symmetry],
    order: np.ndarray,
    level: float,
) -> pd.DataFrame:
    """One run's numbers, in the truth's order of topics and only in what the documents decide.

    `found` holds a global site's draws, of which a point estimate has one. For a site of the
    documents it holds three rows: means, lower ends and upper ends.
    """
    truth, found = dict(truth), dict(found)
    for name in found:
        for axis in symmetries[name].topic_axes:
            found[name] = found[name].take(order, axis + 1)
        for axis in symmetries[name].centred:
            truth[name] = truth[name] - truth[name].mean(axis, keepdims=True)
            found[name] = found[name] - found[name].mean(axis + 1, keepdims=True)
    for name in found:
        own, other = symmetries[name], symmetries[name].partner
        if other in found and (truth[name].size, name) < (truth[other].size, other):
            agreement = sum(_agreement(found[n].mean(0), truth[n]) for n in (name, other))
            factor = -1.0 if agreement < 0 else 1.0
            if own.scaled and truth[name].any() and found[name].any():
                factor *= np.sqrt(np.mean(truth[name] ** 2) / np.mean(found[name] ** 2))
            found[name], found[other] = found[name] * factor, found[other] / factor
    return pd.concat([_numbers(n, truth[n], found[n], symmetries[n], level) for n in found])


def _agreement(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.sum(first * second) / (np.linalg.norm(first) * np.linalg.norm(second) or 1))


def _numbers(
    name: str, truth: np.ndarray, found: np.ndarray, own: Symmetry, level: float
) -> pd.DataFrame:
    chosen = np.sort(np.random.default_rng(0).permutation(truth.size)[:MAX_NUMBERS])
    truth, found = truth.ravel()[chosen], found.reshape(len(found), -1)[:, chosen].astype(float)
    if own.per_document:
        estimate, ends = found[0], np.sort(found[1:], axis=0)
    else:
        estimate, ends = found.mean(0), np.quantile(found, [(1 - level) / 2, (1 + level) / 2], 0)
    # The ends of each number's own interval say nothing of a contrast's.
    is_point = len(found) == 1 or (own.per_document and bool(own.centred))
    constant = (np.ptp(found, axis=0) < 1e-5) & np.isclose(estimate, truth, atol=1e-5)
    lower, upper = np.full_like(ends, np.nan) if is_point else ends
    columns = {"truth": truth.astype(float), "estimate": estimate, "lower": lower, "upper": upper}
    kept = np.isfinite(estimate) & (is_point | ~constant)  # such as a correlation's diagonal
    return pd.DataFrame({"site": name, **columns})[kept]


def summarise(numbers: pd.DataFrame, symmetries: Mapping[str, Symmetry]) -> pd.DataFrame:
    rows = []
    for name, own in symmetries.items():
        part = numbers[numbers["site"] == name]
        measures = _measures(part, own.per_document) if len(part) else {}
        rows.append({"site": name, **measures, "compared": _describe(own)})
    return pd.DataFrame(rows, columns=["site", *MEASURES, "compared"])


def _measures(part: pd.DataFrame, about_mean: bool) -> dict[str, float]:
    truth, estimate, run = (part[name].to_numpy() for name in ("truth", "estimate", "run"))
    # Shares lie around 1 / K, so a slope through zero would flatter them.
    x = truth - truth.mean() if about_mean else truth
    width = (part["upper"] - part["lower"]).to_numpy()
    covered = part["truth"].between(part["lower"], part["upper"]).to_numpy(float)
    y = estimate - estimate.mean() if about_mean else estimate
    ratios = *_ratio(x * y, x * x, run), *_ratio(covered, np.isfinite(width), run)
    varied = np.ptp(truth) > 0 and np.ptp(estimate) > 0
    correlation = np.corrcoef(truth, estimate)[0, 1] if varied else np.nan
    return dict(zip(MEASURES, [*ratios, pd.Series(width).mean(), correlation], strict=True))


def _ratio(top: np.ndarray, bottom: np.ndarray, run: np.ndarray) -> tuple[float, float]:
    """A ratio of sums, and its standard error by the jackknife over runs."""
    places = np.unique(run, return_inverse=True)[1]
    a, b = np.bincount(places, top), np.bincount(places, bottom)
    if not b.any():
        return np.nan, np.nan
    if np.count_nonzero(b) < 2:
        return a.sum() / b.sum(), np.nan
    return a.sum() / b.sum(), np.sqrt((len(a) - 1) * np.var((a.sum() - a) / (b.sum() - b)))


def _describe(own: Symmetry) -> str:
    if own.left_out:
        return f"left out: {own.left_out}"
    steps = []
    if own.topic_axes:
        steps.append("topics matched")
    if own.centred:
        steps.append(f"centred over {' and '.join(own.centred.values())}")
    if own.partner:
        what = "sign and scale" if own.scaled else "sign"
        steps.append(f"{what} set with {own.partner}")
    return "; ".join(steps) or "as it is"
