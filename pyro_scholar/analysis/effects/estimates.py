"""How topic shares, or coded categories, differ with metadata."""

from __future__ import annotations

from typing import Any

from pyro_scholar.analysis.effects.estimation import regress_codes, regress_shares
from pyro_scholar.analysis.effects.result import Effects
from pyro_scholar.analysis.effects.study import Study
from pyro_scholar.analysis.fitted import Fitted
from pyro_scholar.core.arguments import check_level
from pyro_scholar.data.metadata.formula import Formula
from pyro_scholar.errors import InputError, Option


def effects(
    fit: Fitted,
    formula: Formula,
    data: Any = None,
    cluster: str | bool | None = None,
    weights: Any = None,
    level: float = 0.95,
    scale: str | None = None,
    coded: Any = None,
    probability: Any = None,
) -> Effects:
    """Regress each topic's share on metadata.

    Shares are read from the words alone, so a covariate of the model cannot put its own effect
    there. Their noise is part of the residuals, and so of the errors. For a column that changes
    wording in the model, errors also allow for wording that passes for a topic. Copies and
    near-copies of a text count as one cluster. Intervals take the fitted topics as given.

    Documents that lack words or a value of the formula are left out with a warning. A label, or
    a column that mostly repeats one, is refused on the documents that it supervised.

    Args:
        formula: Such as "party + s(year)" or "party * year". Its columns need not be the model's.
        data: The documents. None means the training corpus.
        cluster: A column of the units that were sampled or assigned, such as speakers. The default
            is the fit's `cluster`. Without one, it is the model's own `(1|group)`, or a column in
            whose groups a tested column is constant. False takes the documents to be independent.
        weights: Survey weights: a column's name, or one number for each document. The default is
            the fit's `weights`, and False is none.
        level: The coverage of the intervals.
        scale: As in `shares`.
        coded: A column that holds a category for a random sample, and is blank elsewhere, or
            the `coded` of `score_tasks`. The effects are then on those categories, and are
            unbiased however poor the topics are.
        probability: Each document's probability of being coded, as a column's name or numbers.
            The default is that all had the same.
    """
    check_level(level)
    return estimate(
        Study.of(fit, data, cluster, weights, scale), formula, level, coded, probability
    )


def estimate(
    study: Study, formula: Formula, level: float = 0.95, coded: Any = None, probability: Any = None
) -> Effects:
    if coded is not None:
        return Effects(regress_codes(study, formula, level, coded, probability), formula)
    if probability is not None:
        raise InputError(Option("probability"), " is that of being coded: give ", Option("coded"))
    return Effects(regress_shares(study, formula, level), formula)
