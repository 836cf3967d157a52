"""The slope of an outcome on a share is not drawn towards zero, however short the texts are."""

import numpy as np
import pandas as pd
import pytest
from planted import quick

import pyro_scholar as ps


def write(length, burstiness=None):
    """2,000 mixtures of four topics, of which topic k has the k-th thirty words."""
    rng = np.random.default_rng(length)
    theta = rng.dirichlet([0.5] * 4, 2000)
    rates = np.repeat(theta, 30, axis=1) / 30
    if burstiness:
        rates = rng.gamma(rates / burstiness) + 1e-12
    counts = rng.multinomial(length, rates / rates.sum(axis=1, keepdims=True))
    return counts, theta


@pytest.mark.parametrize(("length", "burstiness"), [(100, None), (8, None), (25, 0.05)])
def test_a_slope_of_one_is_found(length, burstiness):
    counts, theta = write(length, burstiness)
    corpus = ps.Corpus.from_counts(counts, None, pd.DataFrame({"y": theta[:, 0]}))
    fit = quick().fit(corpus)
    topic = fit.components_[:, :30].mean(axis=1).argmax()
    row = 10 * fit.outcome_effects("y").loc[topic, ["estimate", "std_error"]]
    assert row["estimate"] == pytest.approx(1, abs=0.07)
    plain = np.polyfit(fit.shares().iloc[:, topic], theta[:, 0], 1)[0]
    assert length == 100 or plain < 0.8


def test_errors_are_the_spread_of_the_estimates():
    counts, theta = write(8)
    fit = quick().fit(counts)
    topic = fit.components_[:, :30].mean(axis=1).argmax()
    rows = []
    for part in np.arange(2000).reshape(20, -1):
        data = ps.Corpus.from_counts(counts[part], None, pd.DataFrame({"y": theta[part, 0]}))
        rows.append(fit.outcome_effects("y", data=data).loc[topic])
    rows = pd.DataFrame(rows)
    assert 0.7 < rows["std_error"].mean() / rows["estimate"].std() < 1.5
