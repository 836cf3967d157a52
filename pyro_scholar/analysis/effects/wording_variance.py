"""How far a covariate's wording may have moved the topic shares that are read from the words.

Wording that happens to favour a topic's words cannot be told from more of that topic. But the rest
of the wording can be seen, in what the topics leave unexplained of each word's change. If wording
is as likely to push a word up as down, whatever its topic, then those residuals give the variance
of the hidden part. It does not shrink with more documents, only with more words.
"""

from __future__ import annotations

import numpy as np
from scipy import linalg, sparse

from pyro_scholar.analysis.effects.groupings import lies_within
from pyro_scholar.analysis.effects.regression import Regression
from pyro_scholar.analysis.effects.study import Study
from pyro_scholar.analysis.intervention import columns_read
from pyro_scholar.data.metadata.columns import find_column, has_column
from pyro_scholar.data.metadata.levels import Levels


def wording_columns(study: Study, cells: dict[str, np.ndarray]) -> set[str]:
    """The tested columns that change wording in the model, or that follow from one that does.

    So if each speaker has a wording, their party has one too.
    """
    frame, found = study.frame, set()
    for name in {name for names in columns_read(study.fit, "words").values() for name in names}:
        if has_column(frame, name):
            series = find_column(frame, name)
            groups = Levels.fit(series).codes(series)
            for column, values in cells.items():
                follows = 2 * groups.max() < len(groups) and lies_within(groups, values)
                if follows or column == series.name:
                    found.add(column)
    return found


class WordingVariance:
    """A linear picture of the way from word frequencies to shares, and of the way back."""

    def __init__(
        self,
        regression: Regression,
        counts: sparse.csr_matrix,
        residuals: np.ndarray,
        topics: np.ndarray,
    ) -> None:
        """`residuals` is what the regression leaves of the shares, documents x topics."""
        self.regression = regression
        weights, root = regression.weights, regression.root
        self.frequencies = sparse.diags(1 / counts.sum(axis=1).A1.clip(min=1)) @ counts
        usual = self.frequencies.T @ weights / weights.sum()
        # Shares sum to one, so one direction of their residuals is only rounding.
        mixes = linalg.orth(root * residuals, 1e-5)
        self.basis = np.hstack([regression.basis, mixes]) / root
        self.fit = (self.frequencies.T @ (weights[:, None] * self.basis)).T
        self.changes = linalg.solve_triangular(
            regression.triangle, self.fit[: len(regression.triangle)]
        )
        # Documents that differ only in their shares show what each topic does to each word.
        per_mix = self.fit[len(regression.triangle) :]
        self.profiles = linalg.pinv(mixes.T @ (root * residuals)) @ per_mix
        # The likelihood reads a document through its topics' weights, and so does this.
        scores = self.frequencies @ topics.T.astype(float)
        scores -= regression.design @ regression.solve(scores)
        self.slopes = linalg.lstsq(root * scores, root * residuals, 1e-7)[0].T @ topics
        self.slopes -= (self.slopes @ usual)[:, None]
        # A word that decides a topic almost alone hides that much of its own wording.
        self.visible = (1 - (self.slopes * self.profiles).sum(axis=0)).clip(0.1, 1)
        spread = np.square(self.slopes * usual) + 1e-100
        self.degrees_of_freedom = spread.sum(axis=1) ** 2 / np.square(spread).sum(axis=1)

    def variance(self, contrast: np.ndarray, estimates: np.ndarray) -> np.ndarray:
        """For each topic, given the contrast's estimates for the shares."""
        regression = self.regression
        wording = contrast @ self.changes - estimates @ self.profiles
        # Sampling noise is in the ordinary error already.
        noise = regression.sparse_variance(contrast, self.frequencies, self.basis, self.fit)
        return (np.square(self.slopes) @ ((wording**2 - noise) / self.visible)).clip(min=0)
