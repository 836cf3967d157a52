"""What the release wrote keeps working. The files in its folder are never written again."""

import json
import shutil

import numpy as np
import pytest
from released import CASES, FROZEN, code, corpus, estimator, results, search

import pyro_scholar as ps

pytestmark = pytest.mark.filterwarnings("ignore::pyro_scholar.ScholarWarning")

RESULTS = json.loads((FROZEN / "results.json").read_text())


def assert_as_released(fit, name):
    np.testing.assert_allclose(results(fit), RESULTS[name], rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("copied", [True, False], ids=["copy", "built-in"])
@pytest.mark.parametrize("name", CASES)
def test_a_seed_gives_the_released_fit(name, copied):
    fit = estimator(name, copied)
    if name == "embeddings" and not copied:
        fit.model_options = {"normalise": False}
    assert_as_released(fit.fit(corpus()), name)


def test_a_stored_density_of_vectors_stays_one(tmp_path):
    ps.load(FROZEN.parents[1] / "format_1/embeddings").save(tmp_path)
    assert ps.load(tmp_path).model_.normalise is False


def test_a_seed_gives_the_released_fit_with_the_papers_recipe():
    assert_as_released(estimator("scholar", False, ps.Recipe.paper).fit(corpus()), "paper")


@pytest.mark.parametrize("folder", sorted(FROZEN.glob("saved/*")), ids=lambda path: path.name)
def test_a_model_saved_with_a_copied_file_opens_and_is_saved_again(folder, tmp_path):
    fit = ps.load(folder, **code(folder.name))
    assert_as_released(fit, folder.name)
    fit.save(tmp_path)
    assert results(ps.load(tmp_path, **code(folder.name))) == results(fit)


def test_a_released_search_is_not_fitted_again(tmp_path):
    folder = shutil.copytree(FROZEN / "search", tmp_path / "search")
    stored = (folder / "k3-seed0/scores.json").read_text()
    (row,) = search(folder).table.to_dict("records")
    assert row["npmi"] == json.loads(stored)["scores"]["npmi"]
    assert (folder / "k3-seed0/scores.json").read_text() == stored
