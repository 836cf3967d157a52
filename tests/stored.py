"""The outputs by which a model of format 2 is known. Its release ran this to record them."""

from pathlib import Path

import numpy as np

import pyro_scholar as ps

FORMAT_2 = Path(__file__).with_name("format_2")
GUIDES = ("amortized", "contextual", "low_rank", "plain")


def with_vectors(corpus):
    """Add embeddings that need no model: how often each text has each of four letters."""
    vectors = [[1 + text.count(letter) for letter in "aeil"] for text in corpus.texts]
    return corpus.with_embeddings(np.array(vectors, float))


def own_code(name):
    """The argument that names the copied file, for a model such as `copy_of_plain`."""
    if not name.startswith("copy_of_"):
        return {}
    copied = name.removeprefix("copy_of_")
    kind = "guide" if copied in GUIDES else "model"
    return {kind: FORMAT_2 / "copies" / f"{copied}.py"}


def outputs(fit):
    corpus = with_vectors(ps.Corpus.read(FORMAT_2 / "documents.csv"))
    found = {
        "theta": fit.transform(corpus),
        "shares": fit.shares(corpus),
        "components": fit.components_,
        "typical": fit.topics(3)["weight"],
    }
    for name, label in fit.schema_.outcomes.items():
        predict = fit.predict_proba if label.levels else fit.predict_interval
        found[f"label {name}"] = predict(corpus, name)
    if fit.schema_.recipe.posterior == "structured":
        found["posterior"] = fit.posterior_summary()[["mean", "sd"]]
    return {name: np.asarray(values, float).ravel().round(5) for name, values in found.items()}
