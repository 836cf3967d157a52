import numpy as np
import pytest
from planted import plant
from scipy import sparse
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import normalize

from pyro_scholar.inference import start


@pytest.mark.parametrize("graphed", [5000, 700])
def test_knots_of_copies_take_no_groups(monkeypatch, graphed):
    """With `graphed` low, some documents lie outside the graph's sample."""
    monkeypatch.setattr(start, "GRAPHED", graphed)
    kinds = np.arange(900) % 4
    counts = plant(900, block=200, length=25, shift=9.0 * np.eye(4)[kinds]).counts
    counts[:160] = 0
    counts[np.arange(160)[:, None], 800 + np.arange(160)[:, None] // 40 * 3 + np.arange(3)] = 5
    weights = normalize(sparse.csr_matrix(counts, dtype=np.float32))
    found = start.by_neighbours(weights, np.ones(counts.shape[1]), 4, None)
    assert found[160:].sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert adjusted_rand_score(kinds[160:], found[160:].argmax(axis=1)) > 0.9
    assert adjusted_rand_score(kinds[160:], start.by_words(weights, 4)[160:].argmax(axis=1)) < 0.8
