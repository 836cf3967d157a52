"""Put any distribution of the site `words` on one scale: the probability of the tokens in order.

Pyro's Multinomial and DirichletMultinomial give the probability of the counts, which is larger by
the number of orders that the tokens could have. A likelihood of word vectors gives a density. The
distribution need not say which it gives, since documents of one and two tokens show it.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pyro_scholar.core.sites import Sites, word_probs
from pyro_scholar.data.text.counts import SparseCounts

ROUNDING = 0.1  # nats. Single precision loses this much of a large log gamma.


class WordLikelihood(NamedTuple):
    """What the `log_prob` of a model's words is of. Use it inside `Pair.isolated`.

    Attributes:
        is_density: It is no probability of tokens, so they are scored by the model's `probs`.
        has_coefficient: It includes the multinomial coefficient.
    """

    is_density: bool
    has_coefficient: bool

    @classmethod
    def of(cls, sites: Sites) -> WordLikelihood:
        """From a run of the model, by trying each document's two likeliest words, a and b."""
        words = sites["words"]["fn"]
        probs = word_probs(sites).detach()
        top = probs.topk(2)
        p_a, p_b = top.values.unbind(-1)
        a, b = (torch.zeros_like(probs).scatter(1, word[:, None], 1.0) for word in top.indices.T)
        if not (words.log_prob(a) - p_a.log()).abs().median() < ROUNDING:
            return cls(is_density=True, has_coefficient=False)
        # The chance of "a, then another word", worked out in two ways. With the coefficient, the
        # second counts both orders, and is twice the first.
        by_subtraction = p_a - words.log_prob(2 * a).exp()
        by_pair = words.log_prob(a + b).exp() * (1 - p_a) / p_b
        ratio = (by_pair / by_subtraction).nanmedian()
        return cls(is_density=False, has_coefficient=bool(ratio > math.sqrt(2)))

    def log_prob(self, site: Any, observed: Any) -> Tensor:
        """For each document. `observed` is a batch's `words`, or counts in the same form."""
        counts: SparseCounts = observed.counts
        if self.is_density:
            return independent_log_prob(site, counts)
        total = site["fn"].log_prob(observed)
        if not self.has_coefficient:
            return total
        orders = (counts.lengths + 1).lgamma() - counts.row_sums((counts.values + 1).lgamma())
        return total - orders


def independent_log_prob(site: Any, counts: SparseCounts) -> Tensor:
    """For each document, if each of its tokens were drawn from the site's `probs` by itself."""
    chances = word_probs({"words": site}).take(counts.cells)
    return counts.row_sums(counts.values * chances.clamp(min=1e-30).log())
