"""Embeddings from sentence-transformers models, which are tiny and made here."""

import sys

import numpy as np
import pytest
import sentence_transformers
import torch
from planted import quick
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Pooling, StaticEmbedding, Transformer
from transformers import BertConfig, BertModel, BertTokenizer

import pyro_scholar as ps
from pyro_scholar.data.text import embedder
from pyro_scholar.data.text.vectors import load_vectors
from pyro_scholar.fitting.build import build

KINDS = [["army", "navy", "war", "tanks"], ["tax", "bank", "budget", "debt"]]
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "and", *KINDS[0], *KINDS[1]]
TEXTS = [" ".join(np.random.default_rng(row).choice(KINDS[row % 2], 6)) for row in range(40)]
LENGTH = 12  # word pieces that a model reads, with [CLS] and [SEP]


def make(folder, seed=0, prompt="", is_static=False, pooling="mean"):
    torch.manual_seed(seed)
    tokenizer = BertTokenizer(vocab={word: number for number, word in enumerate(WORDS)})
    if is_static:
        modules = [StaticEmbedding(tokenizer, embedding_dim=8)]
    else:
        sizes = {"num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
        BertModel(BertConfig(vocab_size=len(WORDS), hidden_size=8, **sizes)).save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        modules = [Transformer(str(folder), max_seq_length=LENGTH), Pooling(8, pooling)]
    prompts = {"prompts": {"own": prompt}, "default_prompt_name": "own"} if prompt else {}
    model = SentenceTransformer(modules=modules, device="cpu", **prompts)
    model.save(str(folder), create_model_card=False)
    return model


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv(embedder.CACHE, str(tmp_path / "cache"))
    return tmp_path / "encoder"


def embed(folder, *texts):
    return embedder.embed_documents(str(folder), texts, "cpu", verbose=True)


def test_a_long_text_is_the_mean_of_its_passages(folder, capsys):
    model, first, second = make(folder), "army " * 10, "tax " * 10
    vectors = embed(folder, "navy war", first + second, " ", first * 10)
    assert vectors[0] == pytest.approx(model.encode("navy war"), abs=1e-5)
    assert vectors[1] == pytest.approx(model.encode([first, second]).mean(axis=0), abs=1e-5)
    assert not vectors[2].any()
    assert "1 long texts are embedded by 8 passages each, which hold 80%" in capsys.readouterr().err


def test_a_default_prompt_shortens_the_passages_and_has_its_own_cache(folder):
    first, second = "army " * 5, "tax " * 5
    make(folder)
    plain = embed(folder, first + second)[0]
    model = make(folder, prompt="the war and the debt ")
    prompted = embed(folder, first + second)[0]
    assert prompted == pytest.approx(model.encode([first, second]).mean(axis=0), abs=1e-5)
    assert prompted != pytest.approx(plain, abs=1e-2)


def test_a_static_model_reads_whole_texts(folder):
    model, long = make(folder, is_static=True), "army " * 3000 + "tax " * 1000
    vectors = embed(folder, long, "")
    assert vectors[0] == pytest.approx(model.encode(long), abs=1e-5) and not vectors[1].any()
    fit = quick(2, steps=100, embeddings=str(folder)).fit(TEXTS)
    assert fit.transform().idxmax(axis=1)[:4].factorize()[0].tolist() == [0, 1, 0, 1]


def test_each_text_is_embedded_once(folder, monkeypatch):
    make(folder)
    asked, embed_passages = [], embedder._embed

    def record(model, texts, size):
        asked.extend(texts)
        return embed_passages(model, texts, size)

    monkeypatch.setattr(embedder, "_embed", record)
    for _ in range(2):
        quick(2, steps=1, embeddings=str(folder)).fit(TEXTS)
    assert sorted(asked) == sorted(set(TEXTS))


@pytest.mark.parametrize(
    ("is_guides", "change"),
    [
        (False, {"seed": 1}),
        (False, {"prompt": "the war "}),
        (False, {"pooling": "cls"}),
        (True, {"seed": 1}),
    ],
)
def test_a_saved_fit_notices_another_model_under_its_name(folder, tmp_path, is_guides, change):
    make(folder)
    settings = {"embeddings": str(folder)}
    if is_guides:
        settings = {"guide": "contextual", "guide_options": settings}
    fit = quick(2, steps=2, **settings).fit(TEXTS)
    fit.save(tmp_path / "fit")
    expected = fit.transform(TEXTS)
    make(folder, **change)
    with pytest.raises(ps.InputError, match="is not the one that this fit was made with"):
        ps.load(tmp_path / "fit").transform(TEXTS)
    make(folder)
    assert ps.load(tmp_path / "fit").transform(TEXTS).equals(expected)


def test_word_vectors_come_from_the_model_on_the_fits_device(folder, monkeypatch):
    model = make(folder)
    vectors, covered = load_vectors(folder, ["army", "war_debt"])
    assert vectors == pytest.approx(model.encode(["army", "war debt"]), abs=1e-6) and covered.all()
    devices = []

    def load(name, device, trust_remote_code):
        assert not trust_remote_code
        devices.append(device)
        return model

    monkeypatch.setattr(sentence_transformers, "SentenceTransformer", load)
    build(quick(2, word_vectors=str(folder), device="cuda:1"), ps.Corpus.from_texts(TEXTS))
    assert devices == ["cuda:1"]


def test_a_library_that_is_old_or_absent_and_a_broken_model_are_named(folder, monkeypatch):
    folder.mkdir()
    (folder / "modules.json").write_text("{")
    with pytest.raises(ps.InputError, match="neither a vector file nor"):
        load_vectors(folder, ["army"])
    monkeypatch.setattr(sentence_transformers, "__version__", "5.1.0")
    with pytest.raises(ps.InputError, match=r"5\.1\.0 may run code.*version 6 or later"):
        load_vectors(folder, ["army"])
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(ps.InputError, match=r"pyro-scholar\[embeddings\]"):
        load_vectors(folder, ["army"])


def test_a_run_of_a_search_embeds_new_texts_with_the_model(folder):
    make(folder)
    search = ps.search(quick(2, steps=2, embeddings=str(folder)), TEXTS, seeds=1)
    assert search.fits[0].transform(["army war"]).notna().all(axis=None)
    make(folder, seed=1)
    with pytest.raises(ps.InputError, match="is not the one that this fit was made with"):
        search.fits[0].transform(["army war"])
