"""The regression behind effects, against statsmodels and against formulas written out in full."""

import tracemalloc

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import linalg, sparse, stats
from scipy.special import expit
from statsmodels.stats.multitest import multipletests

from pyro_scholar.analysis.effects.regression import Regression, holm

CONTRASTS = np.array([[0, 1, 0], [0, 0, 1], [1, -2, 0.5]])


def problem(clustered, weighted):
    rng = np.random.default_rng(0)
    clusters = rng.permutation(np.repeat(np.arange(8), [1, 2, 2, 5, 9, 9, 12, 30]))
    design = np.column_stack([np.ones(70), clusters % 2, rng.normal(size=70)])
    weights = rng.uniform(0.2, 3, 70) if weighted else np.ones(70)
    outcomes = expit(design @ rng.normal(size=(3, 2)) + rng.normal(size=(70, 2)))
    regression = Regression(design, weights, clusters if clustered else np.arange(70))
    return regression, outcomes, outcomes - design @ regression.solve(outcomes)


def in_full(regression, contrast):
    """Clusters x documents: the map from the outcome to the CR2 scores, with N x N matrices."""
    root = np.diag(regression.weights**0.5)
    design = root @ regression.design
    bread = np.linalg.inv(design.T @ design)
    annihilator = np.eye(len(design)) - design @ bread @ design.T
    rows = []
    for cluster in np.unique(regression.clusters):
        own = regression.clusters == cluster
        adjustment = linalg.fractional_matrix_power(annihilator[own][:, own], -0.5).real
        rows.append(contrast @ bread @ design[own].T @ adjustment @ annihilator[own] @ root)
    return np.array(rows)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("clustered", [False, True])
def test_errors_and_degrees_of_freedom_match_the_full_formulas(clustered, weighted):
    regression, outcomes, residuals = problem(clustered, weighted)
    maps = [in_full(regression, contrast) for contrast in CONTRASTS]
    expected = np.array([np.square(each @ outcomes).sum(axis=0) for each in maps])
    assert regression.variance(CONTRASTS, residuals) == pytest.approx(expected)
    covariance = regression.covariance(residuals[:, 0])
    assert np.diag(CONTRASTS @ covariance @ CONTRASTS.T) == pytest.approx(expected[:, 0])
    arguments = sparse.csr_matrix(outcomes), regression.design, regression.solve(outcomes)
    assert regression.sparse_variance(CONTRASTS[2], *arguments) == pytest.approx(expected[2])
    together = regression.clusters[:, None] == regression.clusters
    for correlation in (0.0, 0.3):
        errors = (1 - correlation) * np.eye(70) + correlation * together
        spectra = [np.linalg.eigvalsh(each @ errors @ each.T) for each in maps]
        degrees = [values.sum() ** 2 / (values**2).sum() for values in spectra]
        assert regression.degrees_of_freedom(CONTRASTS, correlation) == pytest.approx(degrees)


def test_equal_clusters_give_a_t_test_on_their_means():
    clusters = np.repeat(np.arange(6), 50)
    outcome = np.random.default_rng(0).normal(size=(300, 1))
    regression = Regression(np.column_stack([np.ones(300), clusters < 3]), np.ones(300), clusters)
    coefficients, slope = regression.solve(outcome), np.array([[0.0, 1.0]])
    error = regression.variance(slope, outcome - regression.design @ coefficients) ** 0.5
    expected = stats.ttest_ind(*outcome.reshape(2, 3, 50).mean(axis=2))
    assert (coefficients[1] / error).item() == pytest.approx(expected.statistic)
    assert regression.degrees_of_freedom(slope, 0.4) == pytest.approx([4])


def test_the_correlation_within_clusters_is_recovered():
    rng, clusters = np.random.default_rng(0), np.repeat(np.arange(500), 10)
    residuals = 0.5 * rng.normal(size=(500, 4))[clusters] + rng.normal(size=(5000, 4))
    regression = Regression(np.ones((5000, 1)), np.ones(5000), clusters)
    assert regression.correlation(residuals) == pytest.approx(0.2, abs=0.03)


def test_the_fractional_logit_matches_statsmodels():
    regression, outcomes, _ = problem(clustered=False, weighted=True)
    coefficients, covariance = regression.fractional_logit(outcomes[:, 0])
    design, weights = regression.design, regression.weights
    expected = sm.GLM(outcomes[:, 0], design, sm.families.Binomial(), var_weights=weights).fit()
    assert coefficients == pytest.approx(expected.params, abs=1e-6)
    slopes = expected.mu * (1 - expected.mu)
    working = design @ expected.params + (outcomes[:, 0] - expected.mu) / slopes
    last_step = sm.WLS(working, design, weights * slopes).fit(cov_type="HC2")
    assert covariance == pytest.approx(last_step.cov_params(), rel=1e-4)


def test_the_fractional_logit_survives_shares_at_the_edges():
    group = np.arange(1000) < 5
    regression = Regression(np.column_stack([np.ones(1000), group]), np.ones(1000), np.arange(1000))
    coefficients, _ = regression.fractional_logit(np.where(group, 0.99, 0.0))
    assert expit(coefficients.cumsum()) == pytest.approx([0, 0.99], abs=1e-6)


@pytest.mark.parametrize("n_clusters", [4, 100_000])
def test_memory_is_linear_in_the_documents(n_clusters):
    rng, size = np.random.default_rng(0), 100_000
    design = np.column_stack([np.ones(size), rng.normal(size=(size, 2))])
    tracemalloc.start()
    regression = Regression(design, np.ones(size), np.arange(size) % n_clusters)
    regression.variance(CONTRASTS, rng.normal(size=(size, 2)))
    regression.degrees_of_freedom(CONTRASTS, 0.1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 25 * design.nbytes


def test_holm_matches_statsmodels():
    p_values = np.random.default_rng(0).uniform(0, 0.4, (3, 9))
    expected = [multipletests(row, method="holm")[1] for row in p_values]
    assert holm(p_values) == pytest.approx(np.array(expected))
