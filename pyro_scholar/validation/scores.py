"""Each topic's scores, the agreement between coders, and the coded sample."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from pyro_scholar.core.arguments import check_level
from pyro_scholar.errors import listing, warn
from pyro_scholar.validation.answers import read_answers
from pyro_scholar.validation.folder import read_key
from pyro_scholar.validation.tasks import KINDS, Task

RESAMPLES = 2000
MEASURES = ["score", "lower", "upper", "chance", "n_tasks", "n_answers"]


@dataclass(eq=False, repr=False)
class Scores:
    """What `ps.score_tasks` found. `kind` is "words" or "topics" for intrusions, or "codes".

    Attributes:
        table: `kind`, `topic`, `name`; `score`, the share of answers that found the intruder, with
            `lower` and `upper`; `chance`, the score of a guesser; `n_tasks` and `n_answers`.
        overall: The same for each kind, over all topics.
        agreement: For each kind, Krippendorff's `alpha` with `lower` and `upper`; `agreed`, the
            share of pairs of answers that are the same; `n_tasks` with two or more; `n_coders`.
        coded: The commonest code of each sampled document, by id, for `fit.effects(coded=)`.
        answers: `task`, `kind`, `coder` and `answer`, as they were read.
    """

    table: pd.DataFrame
    overall: pd.DataFrame
    agreement: pd.DataFrame
    coded: pd.Series
    answers: pd.DataFrame

    def __repr__(self) -> str:
        parts = {
            "Intruders found, by topic": self.table,
            "Over all topics": self.overall,
            "Agreement between coders (Krippendorff's alpha)": self.agreement,
        }
        shown = (f"{k}\n{t.round(2).to_string(index=False)}" for k, t in parts.items() if len(t))
        return "\n\n".join([*shown, f"{len(self.coded):,} documents are coded."])


def score_tasks(
    folder: str | os.PathLike[str], answers: Any, level: float = 0.95, names: Any = None
) -> Scores:
    """Score the answers to the tasks that `fit.make_tasks` wrote.

    Intervals are for these coders on other tasks of the same kind. They allow for the answers to
    one task being alike.

    An answer is a letter or the option itself, and a blank is skipped. A tie between codes is drawn
    by lot, with a warning. If the corpus has no id column, ids are row numbers, so keep the rows of
    its file in their order.

    Args:
        folder: The one that holds `key.json`.
        answers: A file, a folder of files, a DataFrame, or a list of them. Each has the columns
            `task` and `answer`, and is one coder's unless it has a column `coder`.
        level: The coverage of the intervals.
        names: A file or a table of names, as for `fit.name_topics`, for topics that were named
            after the tasks were made. Scores stay those of the topics as they were then.
    """
    level = check_level(level)
    tasks, captions = read_key(folder, names)
    given, rows, totals = read_answers(tasks, answers), [], []
    for kind in KINDS[:2]:
        if len(each := _by_task(tasks, given[given["kind"] == kind])):
            within, among = _likeness(each, each["topic"]), _likeness(each, 0 * each["topic"])
            totals.append([kind, *_score(each, among, level)])
            for topic, own in each.groupby("topic"):
                rows.append(
                    [kind, topic, captions[own["topic"].iloc[0]], *_score(own, within, level)]
                )
    agreement = [
        [kind, *_agreement(own, level), own["coder"].nunique()]
        for kind in KINDS
        if (own := given[given["kind"] == kind])["task"].duplicated().any()
    ]
    columns = ["kind", "alpha", "lower", "upper", "agreed", "n_tasks", "n_coders"]
    return Scores(
        pd.DataFrame(rows, columns=["kind", "topic", "name", *MEASURES]),
        pd.DataFrame(totals, columns=["kind", *MEASURES]),
        pd.DataFrame(agreement, columns=columns),
        _consensus(tasks, given[given["kind"] == "codes"]),
        given,
    )


def _by_task(tasks: Mapping[str, Task], answers: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for name, own in answers.groupby("task")["answer"]:
        task = tasks[str(name)]
        right = list(task.choices)[task.intruder or 0]
        rows.append((task.topic, (own == right).mean(), len(own), 1 / len(task.options)))
    return pd.DataFrame(rows, columns=["topic", "score", "size", "chance"])


def _likeness(each: pd.DataFrame, groups: pd.Series) -> float:
    """The correlation of two answers to one task, within groups. It is 1 where nothing shows it."""
    score, size = each["score"], each["size"]
    total = (score * (1 - score)).groupby(groups).transform("mean")
    total += score.groupby(groups).transform("var")
    usable = (size > 1) & total.notna()
    inside = (score * (1 - score) * size / (size - 1))[usable].sum()
    whole = total[usable].sum()
    return float(np.clip(1 - inside / whole, 0, 1)) if whole > 0 else 1.0


def _score(each: pd.DataFrame, likeness: float, level: float) -> list[Any]:
    """Wilson's interval, on as many independent answers as would give the same variance."""
    score, size, z = each["score"].mean(), each["size"], stats.norm.isf((1 - level) / 2)
    n = len(each) ** 2 / (likeness + (1 - likeness) / size).sum()
    centre = (n * score + z**2 / 2) / (n + z**2)
    reach = z * np.sqrt(n * score * (1 - score) + z**2 / 4) / (n + z**2)
    ends = np.clip([centre - reach, centre + reach], [0, score], [score, 1])
    return [score, *ends, each["chance"].mean(), len(each), int(size.sum())]


def _agreement(answers: pd.DataFrame, level: float) -> list[Any]:
    """Nominal alpha, with an interval from resampling the tasks."""
    counts = pd.crosstab(answers["task"], answers["answer"]).to_numpy()
    counts = counts[counts.sum(axis=1) > 1]
    sizes, n_tasks = counts.sum(axis=1), len(counts)
    matches = (counts * (counts - 1)).sum(axis=1) / (sizes - 1)
    drawn = np.random.default_rng(0).multinomial(n_tasks, [1 / n_tasks] * n_tasks, RESAMPLES)
    times = np.vstack([np.ones(n_tasks), drawn])
    total, uses = times @ sizes, times @ counts
    agreed, expected = times @ matches / total, (uses * (uses - 1)).sum(1) / (total * (total - 1))
    alpha = pd.Series(1 - (1 - agreed) / np.where(expected < 1, 1 - expected, np.nan))
    return [alpha[0], *alpha[1:].quantile([(1 - level) / 2, (1 + level) / 2]), agreed[0], n_tasks]


def _consensus(tasks: Mapping[str, Task], answers: pd.DataFrame) -> pd.Series:
    """A tie is drawn by lot. To leave such documents out would keep only the easy ones."""
    random, codes, tied = np.random.default_rng(0), {}, []
    sample = [task for task in tasks.values() if task.kind == "codes"]
    given = answers.groupby("task")["answer"].agg(list)
    for task in (task for task in sample if task.name in given):
        modes = pd.Series(given[task.name]).mode()
        codes[task.document] = modes[random.integers(len(modes))]
        if len(modes) > 1:
            tied.append(task.document)
    if tied:
        warn(
            f"Coders are evenly split on {len(tied):,} documents, whose code is drawn by lot from "
            f"theirs: {listing(tied, 5)}."
        )
    if skipped := [task.name for task in sample[: len(codes)] if task.name not in given]:
        warn(
            f"Nobody coded {listing(skipped, 5)}, though later documents were coded. If they were "
            "skipped for being hard, the coded sample is no longer random."
        )
    return pd.Series(codes, name="code", dtype=object).rename_axis("id")
