"""What the first release stored with a user's own copy of a file, and its searches, still open."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pyro_scholar as ps

pytestmark = pytest.mark.filterwarnings("ignore::pyro_scholar.ScholarWarning")

ROOT = Path(__file__).parents[2]
STORED = ROOT / "tests/format_1_more"
EXPECTED = json.loads((STORED / "expected.json").read_text())
REMOVED_IMPORT = r"^from pyro_scholar\.(sites|parts\.\w+) import (\([^)]*\)|.*)\n"


def corpus():
    table = pd.read_csv(STORED / "documents.csv")
    counts = table.filter(regex=r"^w\d")
    vectors = table.filter(regex=r"^e\d")
    metadata = table.drop(columns=[*counts, *vectors])
    words = ps.Corpus.from_counts(counts.to_numpy(), list(counts), metadata)
    return words.with_embeddings(vectors.to_numpy())


def outputs(fit):
    theta = fit.transform(corpus()[:2]).to_numpy(float)
    return np.concatenate([theta.ravel(), fit.components_[:, 0]])


def upgraded(source):
    """The user's file, after the step that the manual gives."""
    manual = (ROOT / "docs/format.md").read_text(encoding="utf-8")
    (lines,) = re.findall(r'```python title="not run"\n(.*?)```', manual, re.S)
    source = re.sub(REMOVED_IMPORT, "", source, flags=re.M)
    return source.replace("\nclass ", f"\n{lines}\nclass ", 1)


@pytest.mark.parametrize("name", EXPECTED)
def test_a_model_saved_with_a_copied_file_opens_and_is_saved_again(name, tmp_path):
    kind = "model" if name == "hierarchical" else "guide"
    source = json.loads((STORED / name / "model.json").read_text())[kind]["source"]
    if name in ("amortized", "low_rank"):
        source = upgraded(source)
    (tmp_path / "mine.py").write_text(source, encoding="utf-8")
    code = {kind: tmp_path / "mine.py"}
    ps.load(STORED / name, **code).save(tmp_path / "again")
    found = outputs(ps.load(tmp_path / "again", **code))
    np.testing.assert_allclose(found, EXPECTED[name], rtol=2e-3, atol=2e-3)


def test_a_stored_search_is_not_fitted_again(tmp_path):
    folder = shutil.copytree(STORED / "search", tmp_path / "search")
    stored = (folder / "k3-seed0/scores.json").read_text()
    estimator = ps.Scholar(3, recipe=ps.Recipe(steps=6, hidden_size=4), verbose=False)
    (row,) = ps.search(estimator, corpus(), seeds=1, folder=folder).table.to_dict("records")
    assert row["npmi"] == json.loads(stored)["scores"]["npmi"]
    assert (folder / "k3-seed0/scores.json").read_text() == stored
