"""Does `effects` find what is not there, and what is? On real texts.

    python benchmarks/findings.py DATA_FOLDER [--cases coins letters placebo outcomes experiment]

The folder holds poliblog.csv.gz and gadarian.csv.gz.
"""

import argparse
import warnings
from itertools import product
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
            table = model.effects("C(coin)").table
            found.append(table[["p_value", "p_adjusted"]] < 0.05)
        rows[f"a coin for each {name}"] = {
            "tests with p < 0.05": np.mean([each["p_value"] for each in found]),
            "fits with an adjusted one": np.mean([each["p_adjusted"].any() for each in found]),
        }
    return pd.DataFrame(rows).T


def letters(folder, draws=50):
    """The same for a coin for each of 100 posts, which are sent ten times with a word added."""
    posts, rng = pd.read_csv(folder / "poliblog.csv.gz")["text"], np.random.default_rng(0)
    words, rows = " ".join(posts[:100]).split(), {}
    for length in (15, 150):
        sent = [" ".join(rng.permutation(post.split())[:length]) for post in posts[:100]]
        frame = pd.DataFrame({"text": [f"{t} {rng.choice(words)}" for t in np.repeat(sent, 10)]})
        model = fit(8, frame)
        coins = (rng.integers(2, size=100).repeat(10) for _ in range(draws))
        tables = [model.effects("coin", frame.assign(coin=coin)).table for coin in coins]
        rows[f"{length} words"] = {"tests with p < 0.05": (pd.concat(tables).p_value < 0.05).mean()}
    return pd.DataFrame(rows).T


def outcomes(folder, corpora=5):
    """The slope of an outcome on a share, whose truth is 1, in 2,000 mixtures of four topics."""
    rng, rows = np.random.default_rng(2), []
    for kind, length, _ in product(("even", "bursty"), (100, 25, 8), range(corpora)):
        theta = rng.dirichlet([0.5] * 4, 2000)
        rates = theta @ rng.dirichlet([0.1] * 300, 4)
        if kind == "bursty":
            rates = rng.gamma(30 * rates + 1e-9) + 1e-12
        counts = rng.multinomial(length, rates / rates.sum(axis=1, keepdims=True))
        frame = pd.DataFrame({"y": theta[:, 0] + rng.normal(0, 0.2, 2000)})
        model = fit(4, ps.Corpus.from_counts(counts, None, frame))
        row = model.outcome_effects("y").nlargest(1, "estimate").iloc[0]
        share = model.shares().iloc[:, row["topic"]].fillna(0)
        found = {"slope": 10 * row["estimate"], "half-width": 5 * (row["upper"] - row["lower"])}
        found["covers"] = row["lower"] < 0.1 < row["upper"]
        found["uncorrected"] = np.polyfit(share, frame["y"], 1)[0]
        rows.append({"words": kind, "tokens": length} | found)
    return pd.DataFrame(rows).groupby(["words", "tokens"], sort=False).mean()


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


CASES = {case.__name__: case for case in (coins, letters, placebo, outcomes, experiment)}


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
