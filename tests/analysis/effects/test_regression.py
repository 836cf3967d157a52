"""The regression behind effects, against statsmodels and against formulas written out in full."""

import tracemalloc

import numpy as np
import pytest
from scipy import linalg, sparse, stats
from scipy.special import expit
from statsmodels.stats.multitest import multipletests

from pyro_scholar.analysis.effects import regression as module
from pyro_scholar.analysis.effects.intervals import holm
from pyro_scholar.analysis.effects.regression import Regression

CONTRASTS = np.array([[0, 1, 0], [0, 0, 1], [1, -2, 0.5]])


def problem(clustered, weighted):
    rng = np.random.default_rng(0)
    clusters = rng.permutation(np.repeat(np.arange(8), [1, 2, 2, 5, 9, 9, 12, 30]))
    design = np.column_stack([np.ones(70), clusters % 2, rng.normal(size=70)])
    weights = rng.uniform(0.2, 3, 70) if weighted else np.ones(70)
    outcomes = expit(design @ rng.normal(size=(3, 2)) + rng.normal(size=(70, 2)))
    regression = Regression(
        design, weights, clusters if clustered else np.arange(70), weighted == "precisions"
    )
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
        residuals, score = annihilator[own] @ root, contrast @ bread @ design[own].T
        spread = annihilator[own][:, own]
        if regression.is_survey:  # it is the unweighted errors that have one variance
            residuals, score = residuals / root[own, own][:, None], score * root[own, own]
            spread = residuals @ residuals.T
        rows.append(score @ linalg.fractional_matrix_power(spread, -0.5).real @ residuals)
    return np.array(rows)


@pytest.mark.parametrize("weighted", [False, "survey", "precisions"])
@pytest.mark.parametrize("clustered", [False, True])
def test_errors_and_degrees_of_freedom_match_the_full_formulas(clustered, weighted):
    regression, outcomes, residuals = problem(clustered, weighted)
    maps = [in_full(regression, contrast) for contrast in CONTRASTS]
    expected = np.array([np.square(each @ outcomes).sum(axis=0) for each in maps])
    assert regression.variance(CONTRASTS, residuals) == pytest.approx(expected)
    assert np.diag(next(regression.covariances(CONTRASTS, residuals))) == pytest.approx(
        expected[:, 0]
    )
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


@pytest.mark.parametrize("size", [1, 4])
def test_variances_are_unbiased_under_very_unequal_survey_weights(size):
    rng = np.random.default_rng(0)
    design, weights = (
        np.column_stack([np.ones(80), rng.random(80) < 0.5]),
        rng.lognormal(0, 1.5, 80),
    )
    regression, slope = Regression(design, weights, np.arange(80) // size), np.array([[0.0, 1.0]])
    # With these outcomes, a sum over them is an expectation over independent errors of variance 1.
    estimates = regression.solve(np.eye(80))
    variances = regression.variance(slope, np.eye(80) - design @ estimates)
    assert variances.sum() == pytest.approx(np.square(slope @ estimates).sum())


def test_the_shortcuts_for_many_levels_change_little(monkeypatch):
    rng, found = np.random.default_rng(0), []
    design = np.column_stack([np.eye(40)[rng.integers(0, 40, 3000)], rng.normal(size=3000)])
    contrasts = np.eye(41)[[1, 2, 40]] - np.eye(41)[0] * [[1], [1], [0]]
    outcomes = sparse.random(3000, 5, 0.3, "csr", random_state=0)
    for work in (np.inf, 0):
        monkeypatch.setattr(module, "EXACT_WORK", work)
        regression = Regression(design, np.ones(3000), np.arange(3000))
        words = outcomes, design, regression.solve(outcomes.toarray())
        degrees = regression.degrees_of_freedom(contrasts, 0.0)
        found.append([*degrees, *regression.sparse_variance(contrasts[0], *words)])
    assert found[1] == pytest.approx(found[0], rel=0.02) and found[1] != found[0]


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
