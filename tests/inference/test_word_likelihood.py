"""Any distribution of words is scored as tokens in order, against Polya's urn drawn by hand."""

import numpy as np
import pyro.distributions as dist
import pytest
import torch
from scipy import sparse

from pyro_scholar.data.text.counts import SparseCounts
from pyro_scholar.inference.word_likelihood import WordLikelihood
from pyro_scholar.parts import BagOfWords

RNG = np.random.default_rng(0)
PROBS = torch.tensor(RNG.dirichlet([1] * 6, 5))
COUNTS = RNG.poisson(1.5, (5, 6))


class Urn(BagOfWords):
    """A user's own bursty words. They may or may not include the number of orders."""

    def __init__(self, strength, has_orders):
        super().__init__(PROBS.log())
        self.strength, self.has_orders = strength, has_orders

    def log_prob(self, value):
        start, length = self.strength * self.probs, value.sum(-1)
        total = ((start + value).lgamma() - start.lgamma()).sum(-1)
        total -= (start.sum(-1) + length).lgamma() - start.sum(-1).lgamma()
        orders = (length + 1).lgamma() - (value + 1).lgamma().sum(-1)
        return total + orders if self.has_orders else total


class Rates(dist.Poisson):
    @property
    def probs(self):
        return self.rate / self.rate.sum(-1, keepdim=True)


def by_urn(strength):
    totals = np.zeros(len(COUNTS))
    for row, counts in enumerate(COUNTS):
        balls = strength * PROBS[row].numpy()
        for word in np.repeat(range(6), counts):
            totals[row] += np.log(balls[word] / balls.sum())
            balls[word] += 1
    return totals


@pytest.mark.parametrize(
    ("words", "strength"),
    [
        (BagOfWords(PROBS.log()), 1e12),
        (dist.Multinomial(probs=PROBS, validate_args=False), 1e12),
        (Rates(9 * PROBS).to_event(1), 1e12),
        (dist.DirichletMultinomial(0.3 * PROBS, validate_args=False), 0.3),
        (dist.DirichletMultinomial(40 * PROBS, validate_args=False), 40),
        (Urn(0.3, has_orders=False), 0.3),
        (Urn(1.0, has_orders=True), 1.0),
    ],
)
def test_the_score_is_that_of_the_tokens_in_order(words, strength):
    site = {"fn": words}
    observed = SparseCounts.from_scipy(sparse.csr_matrix(COUNTS), torch.float64).to_observation()
    found = WordLikelihood.of({"words": site}).log_prob(site, observed)
    assert found.numpy() == pytest.approx(by_urn(strength))
