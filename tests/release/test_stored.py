"""What the releases stored with a user's own code, and a stored search, still open."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import stored
from planted import plant, quick

import pyro_scholar as ps

pytestmark = pytest.mark.filterwarnings("ignore::pyro_scholar.ScholarWarning")

ROOT = Path(__file__).parents[2]
FORMAT_1 = ROOT / "tests/format_1_more"
EXPECTED = json.loads((FORMAT_1 / "expected.json").read_text())
REMOVED_IMPORT = r"^from pyro_scholar\.(sites|parts\.\w+) import (\([^)]*\)|.*)\n"


def corpus():
    table = pd.read_csv(FORMAT_1 / "documents.csv")
    counts = table.filter(regex=r"^w\d")
    vectors = table.filter(regex=r"^e\d")
    metadata = table.drop(columns=[*counts, *vectors])
    words = ps.Corpus.from_counts(counts.to_numpy(), list(counts), metadata)
    return words.with_embeddings(vectors.to_numpy())


def outputs(fit):
    theta = fit.transform(corpus()[:2]).to_numpy(float)
    return np.concatenate([theta.ravel(), fit.components_[:, 0]])


def upgraded(source):
    """The user's file, after the step that the changelog gives."""
    manual = (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
    (lines,) = re.findall(r"```py\n(.*?)```", manual, re.S)
    source = re.sub(REMOVED_IMPORT, "", source, flags=re.M)
    return source.replace("\nclass ", f"\n{lines}\nclass ", 1)


@pytest.mark.parametrize("name", EXPECTED)
def test_a_model_saved_with_a_copied_file_opens_and_is_saved_again(name, tmp_path):
    kind = "model" if name == "hierarchical" else "guide"
    source = json.loads((FORMAT_1 / name / "model.json").read_text())[kind]["source"]
    if name in ("amortized", "low_rank"):
        source = upgraded(source)
    (tmp_path / "mine.py").write_text(source, encoding="utf-8")
    code = {kind: tmp_path / "mine.py"}
    ps.load(FORMAT_1 / name, **code).save(tmp_path / "again")
    found = outputs(ps.load(tmp_path / "again", **code))
    np.testing.assert_allclose(found, EXPECTED[name], rtol=2e-3, atol=2e-3)


def test_a_stored_search_is_not_fitted_again(tmp_path):
    folder = shutil.copytree(FORMAT_1 / "search", tmp_path / "search")
    scores = (folder / "k3-seed0/scores.json").read_text()
    estimator = ps.Scholar(3, recipe=ps.Recipe(steps=6, hidden_size=4), verbose=False)
    (row,) = ps.search(estimator, corpus(), seeds=1, folder=folder).table.to_dict("records")
    assert row["npmi"] == json.loads(scores)["scores"]["npmi"]
    assert (folder / "k3-seed0/scores.json").read_text() == scores


@pytest.mark.parametrize("name", ["Frail", "Wider", "Replaced", "Told"])
def test_a_subclass_that_format_2_saved_opens_and_is_saved_again(name, tmp_path):
    folder = ROOT / "tests/format_2_more" / name.lower()
    code = {"model" if name == "Frail" else "guide": f"{folder.parent / 'own.py'}:{name}"}
    ps.load(folder, **code).save(tmp_path)
    found = stored.outputs(ps.load(tmp_path, **code))
    for key, values in json.loads((folder / "expected.json").read_text()).items():
        np.testing.assert_allclose(found[key], values, atol=1e-3, rtol=1e-3, err_msg=key)


@pytest.mark.parametrize("recipe", [ps.Recipe, ps.Recipe.exact], ids=["fast", "exact"])
@pytest.mark.parametrize("name", stored.GUIDES)
def test_a_copy_of_a_released_guide_finds_the_topics(name, recipe):
    truth = plant(200)
    settings = {"steps": 60, "batch_size": 64, "hidden_size": 16}
    fit = quick(recipe=recipe(**settings), **stored.own_code(f"copy_of_{name}"))
    fit.fit(truth.corpus().with_embeddings(np.ones((200, 2))))
    theta = fit.transform().to_numpy()[:, truth.order(fit)]
    assert np.corrcoef(theta.ravel(), truth.theta.ravel())[0, 1] > 0.8
