"""How the frozen fits were made. The release itself ran this, to record their results."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import pyro_scholar as ps

FROZEN = Path(__file__).with_name("52dc24d")
CASES = json.loads((FROZEN / "cases.json").read_text())
GUIDES = ("amortized", "contextual", "low_rank", "plain")


def corpus():
    table = pd.read_csv(FROZEN / "documents.csv")
    counts, vectors = table.filter(regex=r"^w\d"), table.filter(regex=r"^e\d")
    metadata = table.drop(columns=[*counts, *vectors])
    words = ps.Corpus.from_counts(counts.to_numpy(), list(counts), metadata)
    return words.with_embeddings(vectors.to_numpy())


def code(name, copied=True):
    """The argument that names a built-in, or the copy of it that the release wrote."""
    return {
        "guide" if name in GUIDES else "model": FROZEN / f"copies/{name}.py" if copied else name
    }


def estimator(name, copied=True, recipe=ps.Recipe):
    settings = CASES[name] | code(name, copied)
    if "word_vectors" in settings:
        settings["word_vectors"] = str(FROZEN / settings["word_vectors"])
    recipe = recipe(steps=6, batch_size=16, hidden_size=4)
    return ps.Scholar(3, recipe=recipe, verbose=False, **settings)


def results(fit):
    theta = fit.transform(corpus()[:2]).to_numpy(float)
    return np.concatenate([fit.history_["loss"], theta.ravel(), fit.components_[:, 0]]).tolist()


def search(folder):
    recipe = ps.Recipe(steps=6, hidden_size=4)
    return ps.search(ps.Scholar(3, recipe=recipe, verbose=False), corpus(), seeds=1, folder=folder)
