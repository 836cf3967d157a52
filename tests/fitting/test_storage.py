"""Saved models: whole after any fault, clear about damage, and open for ever."""

import errno
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from planted import plant, quick
from stored import FORMAT_2, outputs, own_code

import pyro_scholar as ps
from pyro_scholar.core import files

CORPUS = plant(40).corpus(
    grade=["low", "mid", "high", None] * 10,
    size=np.arange(40) ** 1.5,
    side=["007", "NA ", "7", "=1"] * 5 + ["7"] * 20,
    day=pd.date_range("2020-01-01", periods=40),
)


@pytest.fixture(scope="module")
def fit():
    labels = {"grade": ps.families.Ordinal(order=["low", "mid", "high"]), "size": None}
    formulas = {
        "prevalence": "s(day) + (1|side)",
        "content": "embed(side, 2)",
        "interactions": "side",
    }
    with pytest.warns(ps.ScholarWarning):
        return quick(steps=5, labels=labels, sparsity="horseshoe", **formulas).fit(CORPUS)


@pytest.fixture
def folder(fit, tmp_path):
    fit.save(tmp_path / "model")
    return tmp_path / "model"


def test_a_loaded_model_is_the_same_model(fit, folder, tmp_path):
    assert sorted(path.suffix for path in folder.iterdir()) == [".json", ".safetensors"]
    loaded = ps.load(folder)
    assert loaded.documents(CORPUS).equals(fit.documents())
    assert loaded.history_.equals(fit.history_) and loaded.verdict_ == fit.verdict_
    assert loaded.get_params() == fit.get_params()
    loaded.save(tmp_path / "again")
    assert (tmp_path / "again/model.json").read_bytes() == (folder / "model.json").read_bytes()
    with pytest.raises(ps.InputError, match="holds no documents"):
        loaded.transform()


def test_settings_changed_after_the_fit_do_not_spoil_it(tmp_path):
    fit = quick(steps=2).fit(CORPUS).set_params(n_topics=9, content="side", refine_steps=2)
    fit.save(tmp_path)
    assert ps.load(tmp_path).transform(CORPUS).equals(fit.transform())


@pytest.mark.filterwarnings("ignore::pyro_scholar.errors.ScholarWarning")
@settings(max_examples=6, deadline=None, derandomize=True, database=None)
@given(
    words=st.lists(st.text(max_size=5), min_size=6, max_size=6, unique=True),
    column=st.text(st.characters(codec="utf-8", exclude_characters="`"), max_size=5),
    level=st.text(st.characters(codec="utf-8"), max_size=5),
)
def test_any_names_survive(tmp_path_factory, words, column, level):
    counts = np.random.default_rng(0).poisson(2, (12, 6))
    metadata = pd.DataFrame(
        {f"c{column}c": [f"a{level}a", "b"] * 6, f"y{column}y": [f"x{level}x", "z", "z"] * 4}
    )
    corpus = ps.Corpus.from_counts(counts, words, metadata)
    fit = quick(2, steps=1, content=f"`c{column}c`", labels={f"y{column}y": "binary"}).fit(corpus)
    fit.save(folder := tmp_path_factory.mktemp("model"))
    loaded = ps.load(folder)
    assert loaded.vocabulary_ == words and loaded.documents(corpus).equals(fit.documents())


@pytest.mark.parametrize("failing_write", [0, 1])
def test_a_full_disk_leaves_the_previous_model_whole(fit, folder, monkeypatch, failing_write):
    writes = iter(range(9))

    def fsync(descriptor):
        if next(writes) == failing_write:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    other = quick(3, steps=1).fit(CORPUS)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(files.os, "fsync", fsync)
        other.save(folder)
    np.testing.assert_array_equal(ps.load(folder).components_, fit.components_)
    (folder / "notes.txt").write_text("mine")
    other.save(folder)
    assert len(ps.load(folder).components_) == 3
    assert sorted(path.suffix for path in folder.iterdir()) == [".json", ".safetensors", ".txt"]


@pytest.mark.parametrize("pattern", ["*.json", "*.safetensors"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda b: b[: len(b) // 2],
        lambda b: b"",
        lambda b: b.replace(b"topics", b"tropic"),
        lambda b: b"[]",
    ],
)
def test_damage_is_named(folder, pattern, damage):
    (path,) = folder.glob(pattern)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ps.InputError, match=f"cut short or altered: {path.name}"):
        ps.load(folder)


def test_other_folders_are_named(folder):
    with pytest.raises(ps.InputError, match=r"has no model\.json\. Did you mean"):
        ps.load(folder.parent)
    state = json.loads((folder / "model.json").read_text())
    (folder / "model.json").write_text(json.dumps(state | {"format": 99}))
    with pytest.raises(ps.InputError, match=r"format 99, which is newer.*Upgrade"):
        ps.load(folder)


@pytest.mark.parametrize(
    "folder", sorted((Path(__file__).parents[1] / "format_1").glob("*/")), ids=lambda p: p.name
)
def test_format_1_opens_for_ever(folder):
    """These files stand for what users have stored. Never write them again."""
    expected = pd.read_csv(folder / "expected.csv", keep_default_na=False)
    fit, corpus = ps.load(folder), ps.Corpus.read(folder.parent / "documents.csv")
    found = fit.documents(corpus)
    found[fit.topic_names_] = fit.transform(corpus).to_numpy()  # which was given the covariates
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(
    "index", sorted(FORMAT_2.glob("*/model.json")), ids=lambda p: p.parent.name
)
@pytest.mark.filterwarnings("ignore::pyro_scholar.ScholarWarning")
def test_format_2_opens_for_ever(index, tmp_path):
    """These files stand for what users have stored. Never write them again."""
    folder, code = index.parent, own_code(index.parent.name)
    expected = json.loads((folder / "expected.json").read_text())
    ps.load(folder, **code).save(tmp_path)
    found = outputs(ps.load(tmp_path, **code))
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, atol=1e-3, rtol=1e-3, err_msg=name)
