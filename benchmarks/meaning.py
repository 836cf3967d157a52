"""How well topics agree with categories: by start, and with each model of embeddings.

    python benchmarks/meaning.py DATA_FOLDER [--corpora congress_bills] [--models NAME ...]

The folder holds 20ng.csv.gz (text, group) and congress_bills.csv.gz (text, major). Each fit has 20
topics, and is shown no category. NMI is that of each document's largest share with its category.
Halves is the share of documents whose largest share agrees between fits to two disjoint halves.
"""

import argparse
import time
import warnings
from pathlib import Path

import pandas as pd
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import normalized_mutual_info_score

import pyro_scholar as ps

CATEGORIES = {"congress_bills": "major", "20ng": "group"}


def leaders(train, table, **settings):
    fit = ps.Scholar(20, verbose=False, **settings).fit(train)
    return fit.shares(table).fillna(0).to_numpy().argmax(axis=1)


def measure(table, category, **settings):
    began = time.process_time()
    nmi = normalized_mutual_info_score(table[category], leaders(table, table, **settings))
    seconds = time.process_time() - began
    both = pd.crosstab(*(leaders(table[i::2], table, **settings) for i in (0, 1))).to_numpy()
    halves = both[linear_sum_assignment(-both)].sum() / both.sum()
    return f"NMI {nmi:.3f}, halves {halves:.2f}, {seconds:.0f} CPU seconds for the first fit"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path, metavar="DATA_FOLDER", help="see benchmarks/README.md")
    parser.add_argument("--corpora", nargs="+", choices=CATEGORIES, default=list(CATEGORIES))
    parser.add_argument("--models", nargs="*", default=["sentence-transformers/all-MiniLM-L6-v2"])
    parser.add_argument("--documents", type=int, default=2000)
    args = parser.parse_args()
    warnings.simplefilter("ignore", ps.ScholarWarning)
    systems = {start: {"recipe": ps.Recipe(start=start)} for start in ("nmf", "graph")}
    for name in args.corpora:
        table = pd.read_csv(args.data / f"{name}.csv.gz").sample(args.documents, random_state=1)
        for system, settings in (systems | {m: {"embeddings": m} for m in args.models}).items():
            print(f"{name}, {system}: {measure(table, CATEGORIES[name], **settings)}", flush=True)


if __name__ == "__main__":
    main()
