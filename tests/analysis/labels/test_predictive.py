"""Means and intervals from a distribution's `log_prob`, against SciPy's closed forms."""

from types import SimpleNamespace

import numpy as np
import pyro.distributions as dist
import pytest
import torch
from scipy import optimize, stats
from scipy.special import expit

import pyro_scholar as ps
from pyro_scholar import parts
from pyro_scholar.analysis.labels.predictive import Predictive
from pyro_scholar.data.metadata.outcomes import Outcome
from pyro_scholar.parts.labels import as_family

SHARES = [0.05, 0.5, 0.95]


class OneDocument(list):
    rows = torch.zeros(1)


def summary(kind, *distributions):
    scorer = SimpleNamespace(batch=OneDocument([0]), distributions=lambda key: distributions)
    return Predictive(scorer, Outcome("y", kind, mean=1.0)).summary(SHARES)[0].numpy()


def one(value):
    return torch.tensor([float(value)])


def nbinom(x, shared):
    return stats.nbinom(np.exp(shared), expit(shared - x))


@pytest.mark.parametrize(
    ("family", "x", "shared", "reference"),
    [
        ("normal", 0.7, [-3.0], stats.norm(0.7, np.exp(-3))),
        ("student_t", -1.0, [0.0, 0.0], stats.t(4.1, -1)),
        *(("poisson", x, [], stats.poisson(np.exp(x))) for x in (-2.0, 1.0, 9.0, 16.0)),
        *(
            ("negative_binomial", x, [shared], nbinom(x, shared))
            for x in (3.0, 11.5, 16.0, 21.0)
            for shared in (-1.0, 0.0, 4.0)
        ),
        ("beta", -2.0, [0.0], stats.beta(4 * expit(-2), 4 * expit(2))),
        ("beta", 3.0, [6.0], stats.beta(4 * np.exp(6) * expit(3), 4 * np.exp(6) * expit(-3))),
        *(
            ("weibull", x, [0.5], stats.weibull_min(np.exp(0.5), 0, np.exp(x)))
            for x in (-12.0, 15.0)
        ),
        ("log_normal", 8.0, [0.7], stats.lognorm(np.exp(0.7), 0, np.exp(8))),
    ],
)
def test_intervals_agree_with_scipy_at_any_scale(family, x, shared, reference):
    family = as_family(family)
    mean, *ends = summary(family.values, family.distribution(one(x)[None], torch.tensor(shared)))
    assert mean == pytest.approx(reference.mean(), rel=1e-4)
    lowest, highest = (reference.ppf(np.add(SHARES, slack)) for slack in (-0.003, 0.003))
    assert (lowest <= ends).all() and (ends <= highest).all()


def test_a_mixtures_quantiles_are_not_those_of_its_parts():
    found = summary("real", dist.Normal(one(-50), 0.1), *[dist.Normal(one(2), 3.0)] * 3)

    def excess(x, share):
        return (stats.norm.cdf(x, -50, 0.1) + 3 * stats.norm.cdf(x, 2, 3)) / 4 - share

    expected = [optimize.brentq(excess, -99, 99, (share,)) for share in SHARES]
    np.testing.assert_allclose(found, [-11, *expected], atol=0.01)


def test_a_distribution_with_no_mean_gives_its_median_and_says_so():
    with pytest.warns(ps.ScholarWarning, match="no finite mean"):
        found = summary("real", dist.Cauchy(one(3), 1.0))
    np.testing.assert_allclose(found, [3, *stats.cauchy(3).ppf(SHARES)], atol=0.05)


def test_a_likelihood_that_is_no_density_is_refused():
    class Survival(dist.Normal):
        def log_prob(self, value):
            return torch.special.log_ndtr(-value)

    with pytest.raises(ps.InputError, match=r"add up to .* not 1.*`censored`"):
        summary("real", Survival(one(0), 1.0))


@pytest.mark.parametrize(
    ("base", "reference"),
    [
        (dist.Weibull(2.0, 1.5), stats.weibull_min(1.5, 0, 2)),
        (dist.LogNormal(0.3, 0.2), stats.lognorm(0.2, 0, np.exp(0.3))),
        (dist.Exponential(3.0), stats.expon(0, 1 / 3)),
        (dist.HalfCauchy(2.0), stats.halfcauchy(0, 2)),
    ],
)
def test_a_censored_value_counts_as_its_survival_even_far_in_the_tail(base, reference):
    values, is_bound = np.array([0.5, 0.5, 60, 60]), np.array([True, False, True, False])
    found = parts.Censored(base, torch.tensor(is_bound)).log_prob(torch.tensor(values))
    expected = np.where(is_bound, reference.logsf(values), reference.logpdf(values))
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-6)
