"""Corpora with known structure, drawn with NumPy alone so that they can check the package."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.special import softmax

import pyro_scholar as ps
from pyro_scholar.data.corpus import as_corpus
from pyro_scholar.data.text.vectorizer import Vectorizer


@dataclass
class Planted:
    """Topic k favours the k-th block of `block` words. The words after the blocks are in none."""

    counts: np.ndarray
    topics: np.ndarray
    theta: np.ndarray

    @property
    def words(self):
        return [f"w{column:03}" for column in range(self.counts.shape[1])]

    def corpus(self, **metadata):
        return ps.Corpus.from_counts(
            self.counts, self.words, pd.DataFrame(metadata) if metadata else None
        )

    def order(self, fit):
        """For each true topic, the fitted topic that matches it."""
        size = len(self.topics)
        return linear_sum_assignment(-np.corrcoef(self.topics, fit.components_)[:size, size:])[1]


def plant(size=400, n_topics=4, block=12, spare=12, length=60, shift=0.0, wording=None, seed=0):
    """Draw from the story. `shift` is added to r, and `wording(theta)` to the word logits."""
    rng = np.random.default_rng(seed)
    n_words = n_topics * block + spare
    topics = 4.0 * (np.arange(n_words) // block == np.arange(n_topics)[:, None])
    theta = softmax(rng.normal(0, 1.3, (size, n_topics)) + shift, axis=1)
    eta = rng.normal(0, 0.3, n_words) + theta @ topics + (wording(theta) if wording else 0)
    counts = rng.multinomial(rng.poisson(length, size) + 1, softmax(eta, axis=1))
    return Planted(counts, topics, theta)


def quick(n_topics=4, steps=100, **settings):
    """An estimator that fits a planted corpus in a second or two."""
    recipe = ps.Recipe(steps=steps, batch_size=64, hidden_size=32, calibrate=False)
    return ps.Scholar(n_topics, **{"recipe": recipe, "verbose": False} | settings)


def exact(n_topics=4, steps=150, batch_size=64, **settings):
    """The same under the exact recipe, whose latents can be read. They are the guide's own."""
    recipe = ps.Recipe.exact(
        steps=steps, tolerance=0, batch_size=batch_size, hidden_size=32, draws=0
    )
    return quick(n_topics, recipe=recipe, **settings)


def vectorize(data, **options):
    """The vectorizer that these options of `Preprocessing` give, and the counts."""
    return Vectorizer.fit(as_corpus(data), ps.Preprocessing(**options))
