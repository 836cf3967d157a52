"""Do shares mean what they say? Each scale against known categories and known mixtures.

    python benchmarks/shares.py DATA_FOLDER [--cases categories hockey palin mixtures]

The folder holds 20ng.csv.gz (text, group), congress_bills.csv.gz (text, major) and poliblog.csv.gz
(text, day). No fit is shown a category. docs/benchmarks.md defines the measures.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

import pyro_scholar as ps

SCALES = ["tokens", "main", "theta"]
GROUPS = "comp.graphics misc.forsale rec.autos rec.sport.hockey sci.med sci.space"
GROUPS += " soc.religion.christian talk.politics.guns"
MIXTURES = {"pure": (0.1, 100), "mixed": (0.3, 100), "even": (1.0, 100), "short": (0.3, 20)}


def fit(n_topics, data, **settings):
    return ps.Scholar(n_topics, verbose=False, **settings).fit(data)


def effect(shares, categories):
    member = pd.get_dummies(categories).to_numpy(float)
    inside, outside = (m.T @ shares / m.sum(axis=0)[:, None] for m in (member, 1 - member))
    gaps = member.mean(axis=0)[:, None] * (inside - outside)
    return gaps[linear_sum_assignment(-gaps)].sum()


def categories(folder):
    rows = {}
    for name, column in {"20ng": "group", "congress_bills": "major"}.items():
        table = pd.read_csv(folder / f"{name}.csv.gz").sample(frac=1, random_state=1)[:7000]
        train, test = table[: len(table) * 5 // 7], table[len(table) * 5 // 7 :]
        model = fit(20, train)
        counts = model.state_.counts.matrix
        unseen = model.state_.vectorizer.count(ps.Corpus.from_frame(test)).matrix
        joined, lengths = unseen[:500] + unseen[500:1000], unseen[:1000].sum(axis=1).A
        joined = ps.Corpus.from_counts(joined, model.vocabulary_)
        for scale in SCALES:
            own, new = (np.nan_to_num(model.shares(part, scale)) for part in (train, test))
            tokens = (new[:1000] * lengths).reshape(2, 500, -1).sum(axis=0)
            expected = tokens / tokens.sum(axis=1, keepdims=True)
            rows[name, scale] = {
                "effect": effect(new, test[column]),
                "flattery": own.max(axis=1).mean() - new.max(axis=1).mean(),
                "splice": abs(model.shares(joined, scale).to_numpy() - expected).sum(1).mean() / 2,
            }
        main = model.shares().fillna(0).to_numpy().argmax(axis=1)
        for by in ("typical", "weight"):
            top = (
                pd.Index(model.vocabulary_).get_indexer(model.topics(3, by)["word"]).reshape(-1, 3)
            )
            held = counts[np.arange(len(main))[:, None], top[main]].getnnz(axis=1) > 0
            distinct = np.bincount(top.ravel())[top] == 1
            rows[name, by] = {"naming": held.mean(), "distinct": distinct.mean()}
    return pd.DataFrame(rows).T


def hockey(folder):
    posts = pd.read_csv(folder / "20ng.csv.gz").query("group in @GROUPS.split()")
    posts = posts.groupby("group").sample(500, random_state=0)
    is_hockey = (posts["group"] == "rec.sport.hockey").to_numpy()
    arm = np.random.default_rng(0).random(len(posts)) < np.where(is_hockey, 0.9, 0.45)
    model, rows = fit(8, posts.assign(arm=arm * 1), prevalence="arm"), {}
    topic = model.components_[:, model.vocabulary_.index("hockey")].argmax()
    for scale in SCALES:
        found = model.effects("arm", scale=scale)
        shares = found.shares.iloc[:, topic]
        rows[scale] = {
            "in hockey posts": shares[is_hockey].mean(),
            "in others": shares[~is_hockey].mean(),
            "estimate": found.table["estimate"][topic],
            "truth": is_hockey[arm].mean() - is_hockey[~arm].mean(),
        }
    return pd.DataFrame(rows).T


def palin(folder):
    """She was nominated on day 242."""
    posts = pd.read_csv(folder / "poliblog.csv.gz")
    model, rows = fit(20, posts), {}
    topic = model.components_[:, model.vocabulary_.index("palin")].argmax()
    for scale in SCALES:
        found = model.effects("s(day)", scale=scale)
        shares, curve = found.shares.iloc[:, topic].to_numpy(), found.curve("day", points=365)
        curve, month = curve[curve["topic"] == topic], posts["day"].between(210, 239)
        rows[scale] = {
            "before": shares[posts["day"] < 240].mean(),
            "the month before": shares[month].mean(),
            "its curve": np.interp(posts["day"][month], curve["day"], curve["estimate"]).mean(),
            "columns": found.splines["day"],
        }
    return pd.DataFrame(rows).T


def mixtures(folder):
    """The slope of the shares on the true ones, in 2,000 documents drawn from LDA."""
    rng, rows = np.random.default_rng(1), {}
    for name, (alpha, length) in MIXTURES.items():
        topics = rng.dirichlet([0.05] * 500, 6)
        tokens = rng.multinomial(length, rng.dirichlet([alpha] * 6, 2000))
        counts = rng.multinomial(tokens, topics).sum(axis=1)
        model, truth = fit(6, counts[:, counts.any(axis=0)]), tokens / length - 1 / 6
        for scale in ("tokens", "theta"):
            products = truth.T @ model.shares(scale=scale).to_numpy()
            slope = products[linear_sum_assignment(-products)].sum() / np.square(truth).sum()
            rows.setdefault(scale, {})[name] = slope
    return pd.DataFrame(rows).T


CASES = {case.__name__: case for case in (categories, hockey, palin, mixtures)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path, metavar="DATA_FOLDER", help="see benchmarks/README.md")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    args = parser.parse_args()
    warnings.simplefilter("ignore", ps.ScholarWarning)
    for case in args.cases:
        print(f"\n{case}\n{CASES[case](args.data).round(3).to_string(na_rep='')}", flush=True)


if __name__ == "__main__":
    main()
