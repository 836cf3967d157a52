"""Does a study go on rightly when new documents arrive?

    python benchmarks/updates.py DATA_FOLDER [--cases theme steps alarms names]

The folder holds 20ng.csv.gz (text, group, split) and congress_bills.csv.gz (text).
docs/benchmarks.md defines the measures.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import pyro_scholar as ps
from pyro_scholar.analysis.topics.matching import match_topics
from pyro_scholar.analysis.topics.name_files import file_rows

GROUPS = ["comp.windows.x", "misc.forsale", "rec.sport.hockey", "sci.med", "talk.politics.guns"]


def fit(n_topics, data):
    return ps.Scholar(n_topics, verbose=False).fit(data)


def read(folder, name):
    table = pd.read_csv(folder / f"{name}.csv.gz")
    if "split" in table:
        table = table[table["split"] == "train"]
    return table.sample(frac=1, random_state=1)


def leaders(table):
    return table.dropna().to_numpy().argmax(axis=1)


def distance(first, second):
    """The part of a document's shares that lies on other topics."""
    return abs(first - second).sum(axis=1, min_count=1).mean() / 2


def theme(folder):
    """Hold a group out, and update on it mixed with as many other unseen posts."""
    posts = read(folder, "20ng")
    rows = {}
    for group in GROUPS:
        own, rest = posts[posts["group"] == group], posts[posts["group"] != group]
        old = rest[len(own) :]
        first = fit(19, old)
        second = first.update(pd.concat([own, rest[: len(own)]]), new_topics=1)
        before, after = (each.shares(old).dropna() for each in (first, second))
        rows[group] = {
            "leads": np.mean(leaders(second.shares(own)) == 19),
            "leads in theta": np.mean(leaders(second.transform(own)) == 19),
            "kept": np.mean(leaders(before) == leaders(after.loc[before.index])),
        }
    table = pd.DataFrame(rows).T
    table.loc["median"] = table.median()
    return table


def steps(folder):
    """Add 1,000 documents with no new theme to 2,400, at once and in ten updates."""
    rows = {}
    for name in ("20ng", "congress_bills"):
        table = read(folder, name)
        old, new, test = table[:2400], table[2400:3400], table[3400:4400]
        first = small = fit(20, old)
        large = first.update(new)
        for start in range(0, len(new), 100):
            small = small.update(new[start : start + 100])
        shares = [each.shares(old) for each in (first, large, small)]
        refit = fit(20, table[:3400])
        order = match_topics(shares[0], refit.shares(old)).pairs["match"]
        shares.append(refit.shares(old).iloc[:, order].set_axis(shares[0].columns, axis=1))
        rows[name] = {
            "moved by one": distance(shares[0], shares[1]),
            "moved by a refit": distance(shares[0], shares[3]),
            "ten from one": distance(shares[1], shares[2]),
        }
        # On the first fit's words, so that the perplexities can be compared.
        counts = first.state_.vectorizer.count(ps.Corpus.from_frame(test)).matrix
        known = ps.Corpus.from_counts(counts, first.vocabulary_)
        for label, each in {"first": first, "one": large, "ten": small}.items():
            rows[name][f"perplexity, {label}"] = each.evaluate(known)["completion_perplexity"]
    return pd.DataFrame(rows)


def alarms(folder):
    """Warnings in random samples of the same corpus, and in samples with a fifth of a new theme."""
    rows = {}
    for name, column in {"20ng": "group", "congress_bills": "major"}.items():
        table = read(folder, name)
        is_theme = table[column] == table[column].value_counts().index[1]
        rest, own = table[~is_theme], table[is_theme]
        for size in (300, 2000):
            first, pool = fit(10, rest[:size]), rest[size:]
            same = [pool.sample(n, random_state=seed) for n in (30, 500) for seed in range(10)]
            mixed = [
                pd.concat([pool.sample(400, random_state=seed), own.sample(100, random_state=seed)])
                for seed in range(5)
            ]
            rows[name, size] = {
                "false, of 20": sum(warns(first, sample) for sample in same),
                "found, of 5": sum(warns(first, sample) for sample in mixed),
            }
    return pd.DataFrame(rows).T


def warns(model, sample):
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.documents(sample)
    return any("A new theme" in str(each.message) for each in caught)


def names(folder):
    """Carry names from a fit to one half into a fit to the other, and judge them by `match`."""
    rows = {}
    for name in ("20ng", "congress_bills"):
        table = read(folder, name)[:4400]
        for n_topics in (10, 25):
            first, second = fit(n_topics, table[:2200]), fit(n_topics, table[2200:])
            first.name_topics([f"name {topic}" for topic in range(n_topics)])
            second.name_topics(pd.DataFrame(file_rows(first)))
            links = first.match(second, table).dropna(subset=["topic", "match"])
            rows[name, n_topics] = {
                "carried": sum(each.startswith("name") for each in second.topic_names_),
                "rightly": (links["name"] == links["match_name"]).sum(),
                "could be": min(links["topic"].nunique(), links["match"].nunique()),
            }
    return pd.DataFrame(rows).T


def main():
    cases = {case.__name__: case for case in (theme, steps, alarms, names)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cases", nargs="+", choices=cases, default=list(cases))
    args = parser.parse_args()
    warnings.simplefilter("ignore", ps.ScholarWarning)
    for name in args.cases:
        print(name, cases[name](args.folder).round(3).to_string(), sep="\n", flush=True)


if __name__ == "__main__":
    main()
