"""A search of format 2: German texts with the English stop list, copies, and numbers as text."""

import shutil
from pathlib import Path

import pytest

import pyro_scholar as ps

STORED = Path(__file__).parents[1] / "format_2_search"


def search(corpus, folder, seeds):
    recipe = ps.Recipe(steps=6, hidden_size=4)
    estimator = ps.Scholar(2, prevalence="side + weight", recipe=recipe, verbose=False)
    return ps.search(estimator, corpus, seeds=seeds, folder=folder)


def test_it_goes_on_with_its_own_vocabulary_and_split(tmp_path):
    folder = shutil.copytree(STORED / "search", tmp_path / "search")
    scores = (folder / "k2-seed0/scores.json").read_text()
    corpus = ps.Corpus.read(STORED / "documents.csv")
    for _ in range(2):
        result = search(corpus, folder, seeds=2)
    old, new = result.fits
    assert (folder / "k2-seed0/scores.json").read_text() == scores
    assert old.vocabulary_ == new.vocabulary_ and "nicht" in new.vocabulary_
    assert list(result.held_out.ids) != list(corpus.split()[1].ids)


def test_other_covariates_are_still_refused(tmp_path):
    folder = shutil.copytree(STORED / "search", tmp_path / "search")
    corpus = ps.Corpus.read(STORED / "documents.csv")
    corpus.metadata["weight"] += 1
    with pytest.raises(ps.InputError, match="differs in 'data'"):
        search(corpus, folder, seeds=1)
