"""Each hand-written fast path or solver beside the plain code that could take its place.

    python benchmarks/fast_paths.py DATA_FOLDER

The folder holds imdb.csv.gz. A path stays only while the plain code is at least a tenth slower.
Figures are CPU time on one thread: of a whole training step or, for the solver, of one solution.
"""

import argparse
import time
import warnings
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import common
import numpy as np
import pandas as pd
import pyro.distributions as dist
import torch
from pyro.infer import SVI
from sklearn.linear_model import Ridge
from torch.nn.functional import embedding_bag

import pyro_scholar as ps
from pyro_scholar.parts import covariates, priors, words
from pyro_scholar.variational import label_regressions, posteriors


def dense_log_prob(logits, cells):
    return cells.row_sums(logits.log_softmax(-1).take(cells.cells) * cells.values)


def always_sparse(columns, value, weights):
    return embedding_bag(columns, weights, mode="sum", per_sample_weights=value)


def library_ridge(x, y, folds):
    each = Ridge(
        label_regressions.PENALTY, solver="sparse_cg", max_iter=label_regressions.ITERATIONS
    )
    return [each.fit(x[folds != fold], y[folds != fold]).coef_ for fold in range(5)]


INTERACTIONS = {"interactions": "half"}
LARGE_BATCHES = {"recipe": ps.Recipe(steps=30, start="random", batch_size=1024)}
PATHS = {  # the owner, the name, the plain code, and settings under which the path is taken
    "The topics' Normal": (priors, "_FixedNormal", dist.Independent, INTERACTIONS),
    "A point's density": (posteriors, "_Point", dist.Delta, INTERACTIONS),
    "The words' likelihood": (words._SparseLogProb, "apply", dense_log_prob, LARGE_BATCHES),
    "A dense design for few levels": (covariates, "combine", always_sparse, INTERACTIONS),
}


def step_times(corpus: ps.Corpus, settings: dict) -> list[float]:
    times, step = [], SVI.step

    def timed(*args):
        began = time.thread_time()
        loss = step(*args)
        times.append(time.thread_time() - began)
        return loss

    settings = {"recipe": ps.Recipe(steps=30, start="random"), "verbose": False} | settings
    with mock.patch.object(SVI, "step", timed):
        ps.Scholar(50, **settings).fit(corpus)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, metavar="DATA_FOLDER", help="see benchmarks/README.md")
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", ps.ScholarWarning)
    corpus = common.load(parser.parse_args().data, "imdb")[0]
    corpus = corpus.with_metadata(corpus.metadata.assign(half=np.arange(len(corpus)) % 3 == 0))
    rows = {}
    for name, (owner, attribute, plain, settings) in PATHS.items():
        times = {"ours": [], "plain": []}
        for way in [*times] * 3:  # in turns, since the machine's speed drifts
            with mock.patch.object(owner, attribute, plain) if way == "plain" else nullcontext():
                times[way] += step_times(corpus[::10], settings)
        rows[name] = {way: 1000 * np.median(each) for way, each in times.items()}
    x, y = (
        corpus.counts.astype("float32"),
        pd.get_dummies(corpus.metadata["sentiment"], dtype="float32"),
    )
    rows["Ridge regressions"] = {}
    for way, solve in (("ours", label_regressions._ridge), ("plain", library_ridge)):
        began = time.thread_time()
        solve(x, y.to_numpy(), np.arange(len(corpus)) % 5)
        rows["Ridge regressions"][way] = 1000 * (time.thread_time() - began)
    table = pd.DataFrame(rows).T
    print(table.assign(ratio=table["plain"] / table["ours"]).round(2).to_string())


if __name__ == "__main__":
    main()
