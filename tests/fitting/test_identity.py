"""A checkpoint or a saved model is never carried on by other values or other code."""

import numpy as np
import pyro.distributions as dist
import pytest
from planted import plant, quick

import pyro_scholar as ps
from pyro_scholar.inference.checkpoint import Checkpoint
from pyro_scholar.models.unsupervised import Unsupervised

TRUTH = plant(30)
CORPUS = TRUTH.corpus(y=np.arange(30.0) ** 1.5)
SHIFT = [0.0]


class Scaled(ps.families.Family):
    def __init__(self, k=1):
        self.k = k

    def distribution(self, x, shared):
        return dist.Normal(self.k * x[..., 0] + SHIFT[0], 1.0)


class Given(Unsupervised):
    def __init__(self, schema, table=None):
        super().__init__(schema)


def vectors(k):
    return {word: [1.0, k if word == "w007" else 2.0] for word in TRUTH.words}


@pytest.mark.parametrize(
    "settings",
    [
        lambda k: {"word_vectors": vectors(k)},
        lambda k: {"labels": {"y": Scaled(k)}},
        lambda k: {"model": Given, "model_options": {"table": np.pad([k], 5000)}},
    ],
    ids=["word vectors", "a family's argument", "the middle of an array"],
)
def test_a_checkpoint_knows_its_values(settings, tmp_path, monkeypatch):
    monkeypatch.setattr(Checkpoint, "is_due", True)
    path = tmp_path / "checkpoint"
    first, again = (quick(steps=1, **settings(5)).fit(CORPUS, checkpoint=path) for _ in range(2))
    np.testing.assert_array_equal(first.components_, again.components_)
    with pytest.raises(ps.InputError, match="other data, settings"):
        quick(steps=1, **settings(6)).fit(CORPUS, checkpoint=path)


def test_a_family_loads_only_as_it_was_fitted(tmp_path, monkeypatch):
    fit = quick(steps=1, labels={"y": Scaled(k=5)}).fit(CORPUS)
    fit.save(tmp_path)
    assert ps.load(tmp_path, families={"y": Scaled(5)}).predict(CORPUS).equals(fit.predict())
    for other in (Scaled(), Scaled):
        with pytest.raises(ps.InputError, match="was fitted with k=5"):
            ps.load(tmp_path, families={"y": other})
    monkeypatch.setitem(globals(), "SHIFT", [1.0])  # its source is as it was
    with pytest.raises(ps.InputError, match=r"other numbers at 'label\.y'"):
        ps.load(tmp_path, families={"y": Scaled(5)})


def test_another_tokenizer_is_refused(tmp_path):
    texts = ["Apple pear, plum", "pear fig, lime", "Apple fig plum"] * 4
    rules = ps.Preprocessing(tokenizer=str.split, min_df=1)
    fit = quick(2, steps=1, preprocessing=rules).fit(texts)
    fit.save(tmp_path)
    assert ps.load(tmp_path, tokenizer=str.split).transform(texts).equals(fit.transform())
    with pytest.raises(ps.InputError, match="not the tokenizer"):
        ps.load(tmp_path, tokenizer=lambda text: text.lower().split())
