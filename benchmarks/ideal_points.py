"""Do the ideal points of senators separate the parties, which the model is not given?

    python benchmarks/ideal_points.py DATA_FOLDER [--seeds 0 1 2]

The folder holds senate_speeches/, with counts.npz, vocabulary.txt and metadata.csv.gz, whose
columns are senator and party. Positions are turned so that Republicans lie at the positive end.
"""

import argparse
import time
from pathlib import Path

import pandas as pd
import scipy.sparse
from sklearn.metrics import roc_auc_score

import pyro_scholar as ps


def describe(fit: ps.Scholar, parties: pd.Series) -> None:
    position = fit.posterior_summary(sites="position").set_index("author")["mean"][parties.index]
    auc = roc_auc_score(parties.str.startswith("R"), position)
    sign = 1 if auc > 0.5 else -1
    line = pd.DataFrame({"position": sign * position, "party": parties}).sort_values("position")
    print(f"AUC {max(auc, 1 - auc):.3f}\n{pd.concat([line.head(6), line.tail(6)]).round(2)}")
    slant = fit.posterior_summary(sites="interactions.position")
    slant = slant.assign(mean=sign * slant["mean"]).sort_values("mean")
    words = fit.topics(4).groupby("topic")["word"].agg(list)
    for topic, rows in slant.groupby("topic"):
        ends = (", ".join(end["word"]) for end in (rows.head(4), rows.tail(4)[::-1]))
        print(", ".join(words[topic]), *ends, sep=" | ", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path, metavar="DATA_FOLDER", help="see benchmarks/README.md")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    args = parser.parse_args()
    folder = args.data / "senate_speeches"
    speeches = pd.read_csv(folder / "metadata.csv.gz")
    vocabulary = (folder / "vocabulary.txt").read_text(encoding="utf-8").splitlines()
    counts = scipy.sparse.load_npz(folder / "counts.npz")
    corpus = ps.Corpus.from_counts(counts, vocabulary, speeches[["senator"]])
    for seed in args.seeds:
        began = time.process_time()
        options = {"author": "senator"}
        fit = ps.Scholar(30, model="ideal_points", model_options=options, random_state=seed)
        fit.fit(corpus)
        print(f"\nSeed {seed}: {time.process_time() - began:.0f} CPU seconds")
        describe(fit, speeches.groupby("senator")["party"].first())


if __name__ == "__main__":
    main()
