"""Whether a fit can be trusted: convergence, the sampler, and dead or duplicate topics."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from pyro_scholar.errors import listing

FALL = 0.005  # of the loss, between the last two tenths of training
OVERLAP = 0.7  # of two topics' top ten words
CORRELATION = 0.9  # of their weights


@dataclass
class Verdict:
    """The health of a fit. `str` gives it in words, with advice.

    Attributes:
        ok: Whether nothing below is a fault. A fit that is not `ok` warns.
        converged: Under a recipe with a tolerance, whether every latent had stopped moving. Under
            one of fixed length, only whether the loss was flat, which does not show that: it fell
                by
            under 0.5% between the last two tenths of training. A fit of under 100 steps never
            passes. It is None if a loop of the user's own trained it.
        moving: The sites that had not stopped, or None if that is not known.
        dead_topics: Topics that are barely used: the standard deviation of their share is below
            both 0.35 / K and 0.03.
        duplicate_topics: Pairs that share seven of their top ten words, or whose weights
            correlate above 0.9.
        doubts: What in the data or the recipe spoils the fit, such as topics of one language.
        sampler: The sampler's diagnostics: `r_hat`, `ess`, `diverged`, `shift` and `dispersion`.
            It is empty if there was nothing to sample, and None if the fit was not sampled.
        withheld: Why the global latents have no intervals, if the sampler failed.
        pruned_topics: Those of the dead topics that the model's own prior has switched off.
    """

    converged: bool | None
    dead_topics: list[int]
    duplicate_topics: list[list[int]]
    moving: list[str] | None = None
    doubts: list[str] = field(default_factory=list)
    sampler: dict[str, float] | None = None
    withheld: str = ""
    pruned_topics: list[int] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        has_faults = self._wasted or self.duplicate_topics or self.doubts or self.withheld
        return self.converged is not False and not has_faults

    @property
    def _wasted(self) -> list[int]:
        return [topic for topic in self.dead_topics if topic not in self.pruned_topics]

    def __str__(self) -> str:
        if self.moving:
            first = f"These had not stopped moving: {listing(self.moving)}. Allow more steps."
        elif self.moving is not None:
            first = "The latents had stopped moving."
        elif self.converged is None:
            first = "A loop of your own trained it, so only your losses show whether it settled."
        elif self.converged:
            first = "The loss is flat, but more steps may still move the results."
        else:
            first = "Training was too short to settle. Train for more steps."
        lines = [*self.doubts, first]
        if self.withheld:
            lines.append(self.withheld)
        elif self.sampler:
            r_hat, ess = self.sampler["r_hat"], self.sampler["ess"]
            lines.append(
                f"The sampler's chains mixed: R-hat is at most {r_hat:.2f}, and the effective "
                f"size at least {ess:.0f}."
            )
        return " ".join([*lines, *self._of_topics()])

    def _of_topics(self) -> list[str]:
        lines = []
        if self._wasted:
            lines.append(f"These topics are barely used: {', '.join(map(str, self._wasted))}.")
        if self.duplicate_topics:
            pairs = "; ".join(f"{a} and {b}" for a, b in self.duplicate_topics[:10])
            lines.append(f"These topics are nearly the same: {pairs}.")
        if lines:
            lines.append("Try fewer topics and, if you changed the recipe, the default one.")
        if self.pruned_topics:
            pruned = ", ".join(map(str, self.pruned_topics))
            lines.append(f"The model's prior has switched off these topics: {pruned}.")
        return lines or ["No topic is dead or a duplicate."]


def barely_used(theta: np.ndarray) -> list[int]:
    return np.flatnonzero(theta.std(axis=0) < min(0.35 / theta.shape[1], 0.03)).tolist()


def judge(
    loss: np.ndarray | None,
    theta: np.ndarray,
    weights: np.ndarray,
    moving: list[str] | None = None,
    unexpected: Collection[int] = (),
) -> Verdict:
    """`loss` is None for a fit that is to be judged by its latents.

    `unexpected` has the topics that documents from the fitted prior would barely use.
    """
    n_topics = len(weights)
    dead = barely_used(theta)
    pruned = [topic for topic in dead if topic in unexpected]
    size = min(10, max(1, weights.shape[1] // 10))
    top = [set(words[:size]) for words in np.argsort(-weights, kind="stable")]
    with np.errstate(invalid="ignore", divide="ignore"):
        similar = np.corrcoef(weights) > CORRELATION
    duplicates = [
        [a, b]
        for a in range(n_topics)
        for b in range(a + 1, n_topics)
        if similar[a, b] or len(top[a] & top[b]) >= OVERLAP * len(top[a])
    ]
    duplicates = [pair for pair in duplicates if not set(pair) & set(pruned)]
    converged = moving == [] if loss is None else _has_settled(loss)
    return Verdict(converged, dead, duplicates, moving, pruned_topics=pruned)


def _has_settled(loss: np.ndarray) -> bool:
    """True unless the loss still falls by more than `FALL`, beyond the noise of its batches."""
    window = len(loss) // 10
    if window < 10:
        return False
    before, after = loss[-2 * window : -window], loss[-window:]
    noise = math.sqrt((np.diff(before).var() + np.diff(after).var()) / (2 * window))
    return bool(before.mean() - after.mean() < FALL * abs(after.mean()) + 3 * noise)
