"""Where one training step's time goes, beside its three matrix products and one softmax alone.

    python benchmarks/step.py DATA_FOLDER

The folder holds imdb.csv.gz. Figures are medians of CPU milliseconds, on one thread. The last line
is of another cost that must grow only in proportion: reading a wide file.
"""

import argparse
import tempfile
import time
import timeit
import warnings
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import torch
from pyro.infer import SVI
from pyro.poutine import Trace

import pyro_scholar as ps
from pyro_scholar.data.batch import Dataset
from pyro_scholar.data.text.vectorizer import Vectorizer
from pyro_scholar.guides.amortized import Amortized
from pyro_scholar.inference.optimiser import Optimiser
from pyro_scholar.variational.encoders import TopicEncoder

STEPS = 100
CASES = {
    "K=50, V=5,000": (50, 5000, {}),
    "K=250, V=5,000": (250, 5000, {}),
    "K=50, V=50,000": (50, 50_000, {}),
    "300 levels, content": (50, 5000, {"content": "C(level)"}),
    "300 levels, interactions": (50, 5000, {"interactions": "C(level)"}),
}
TIMED = {
    "batch": (Dataset, "batch"),
    "svi": (SVI, "step"),
    "trace": (Amortized, "__call__"),
    "encoder": (TopicEncoder, "forward"),
    "log densities": (Trace, "compute_log_prob"),
    "backward": (torch.Tensor, "backward"),
    "Adam": (Optimiser, "__call__"),
}


def measure(estimator: ps.Scholar, corpus: ps.Corpus) -> dict[str, float]:
    times = defaultdict(list)

    def timed(name, function):
        def call(*args, **kwargs):
            began = time.thread_time()
            result = function(*args, **kwargs)
            times[name].append(1000 * (time.thread_time() - began))
            return result

        return call

    with ExitStack() as patches:
        for name, (owner, method) in TIMED.items():
            patches.enter_context(
                mock.patch.object(owner, method, timed(name, getattr(owner, method)))
            )
        estimator.fit(corpus)
    parts = {name: float(np.median(values)) for name, values in times.items()}
    step = parts.pop("svi") + parts["batch"]
    parts["model"] = parts.pop("trace") - parts["encoder"]
    return parts | {"rest of SVI": step - sum(parts.values()), "step": step}


def floor(n_topics: int, n_words: int, size: int) -> float:
    """theta B, its two gradients and the softmax, in plain torch with no autograd."""
    theta, topics, times = torch.rand(size, n_topics), torch.randn(n_topics, n_words), []
    for _ in range(STEPS):
        began = time.thread_time()
        probs = (theta @ topics).softmax(-1)
        _ = theta.T @ probs, probs @ topics.T
        times.append(1000 * (time.thread_time() - began))
    return float(np.median(times))


def reading(columns: int) -> float:
    """CPU seconds to read a CSV of 2,000 rows with so many columns."""
    frame = pd.DataFrame(np.random.default_rng(0).integers(100, size=(2000, columns)))
    with tempfile.TemporaryDirectory() as folder:
        frame.add_prefix("q").assign(text="an answer").to_csv(path := Path(folder, "wide.csv"))
        return min(timeit.repeat(lambda: ps.Corpus.read(path), timer=time.thread_time, number=1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, metavar="DATA_FOLDER", help="see benchmarks/README.md")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    args = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", ps.ScholarWarning)
    texts, rows = ps.Corpus.read(args.data / "imdb.csv.gz")[::4], {}
    metadata = pd.DataFrame({"level": np.arange(len(texts)) % 300})
    for name in args.cases:
        n_topics, n_words, settings = CASES[name]
        vectorizer, counts = Vectorizer.fit(texts, ps.Preprocessing(min_df=1, max_words=n_words))
        corpus = ps.Corpus.from_counts(counts.matrix, vectorizer.vocabulary, metadata)
        recipe = ps.Recipe(steps=15 if "interactions" in settings else STEPS, start="random")
        row = measure(ps.Scholar(n_topics, recipe=recipe, verbose=False, **settings), corpus)
        row["floor"] = floor(n_topics, n_words, recipe.batch_size)
        rows[name] = row | {"step / floor": row["step"] / row["floor"]}
    print(pd.DataFrame(rows).round(2).to_string())
    narrow, wide = reading(300), reading(3000)
    print(f"Reading 300 columns: {narrow:.2f} s; 3,000: {wide:.2f} s; ratio {wide / narrow:.1f}")


if __name__ == "__main__":
    main()
