"""Does `effects` find what is not there, and what is? On real texts.

    python benchmarks/findings.py DATA_FOLDER [--cases coins placebo experiment]

The folder holds poliblog.csv.gz and gadarian.csv.gz.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import pyro_scholar as ps
from pyro_scholar.data.text.vectorizer import Vectorizer


def fit(n_topics, data, **settings):
    return ps.Scholar(n_topics, verbose=False, **settings).fit(data)


def coins(folder, fits=20):
    """How often p < 0.05 for a coin that the model was given as its prevalence covariate."""
    passages, rng, rows = ps.datasets.state_of_the_union(), np.random.default_rng(0), {}
    vectorizer, counts = Vectorizer.fit(passages, ps.Preprocessing(max_words=2000))
    corpus = ps.Corpus.from_counts(counts.matrix, vectorizer.vocabulary)
    units = {"passage": np.arange(len(corpus)), "president": passages.metadata["president"]}
    for name, column in units.items():
        unit, found = np.unique(column, return_inverse=True)[1], []
        for seed in range(fits):
            frame = pd.DataFrame({"coin": rng.integers(2, size=len(unit))[unit], "unit": unit})
            model = fit(20, corpus.with_metadata(frame), prevalence="C(coin)", random_state=seed)
            table = model.effects("C(coin)", cluster="unit" if name == "president" else None).table
            found.append(table[["p_value", "p_adjusted"]] < 0.05)
        rows[f"a coin for each {name}"] = {
            "tests with p < 0.05": np.mean([each["p_value"] for each in found]),
            "fits with an adjusted one": np.mean([each["p_adjusted"].any() for each in found]),
        }
    return pd.DataFrame(rows).T


def placebo(folder, draws=50):
    """How often p < 0.05 for levels that are dealt at random to the posts."""
    posts = ps.Corpus.read(folder / "poliblog.csv.gz")
    model, rng, size, rows = fit(20, posts), np.random.default_rng(0), len(posts), {}
    counted = ps.Corpus.from_counts(model.state_.counts.matrix, model.vocabulary_)
    designs = {"halves": np.arange(size) % 2, "a level of 25": np.arange(size) < 25}
    for name, levels in (designs | {"50 levels": np.arange(size) % 50}).items():
        frames = (pd.DataFrame({"g": rng.permutation(levels)}) for _ in range(draws))
        found = (model.effects("C(g)", counted.with_metadata(frame)) for frame in frames)
        rates = [[(t["p_value"] < 0.05).mean() for t in (e.table, e.test())] for e in found]
        rows[name] = dict(zip(["table", "joint test"], np.mean(rates, axis=0), strict=True))
    return pd.DataFrame(rows).T


def experiment(folder):
    """Some of those surveyed were asked to write of their worries about immigration."""
    model = fit(3, ps.Corpus.read(folder / "gadarian.csv.gz"), prevalence="treatment")
    table = model.effects("treatment").table.set_index("topic")[["estimate", "p_adjusted"]]
    return table.assign(words=model.topics(5).groupby("topic")["word"].agg(" ".join))


CASES = {case.__name__: case for case in (coins, placebo, experiment)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path, metavar="DATA_FOLDER", help="see benchmarks/README.md")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    args = parser.parse_args()
    warnings.simplefilter("ignore", ps.ScholarWarning)
    for case in args.cases:
        print(f"\n{case}\n{CASES[case](args.data).round(5).to_string(na_rep='')}", flush=True)


if __name__ == "__main__":
    main()
