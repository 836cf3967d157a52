"""What n_topics="auto" chooses where the number is known, and what that costs.

python benchmarks/topic_count.py DATA_FOLDER [--only NAME ...]

The folder holds 20ng.csv.gz and congress_bills.csv.gz. The cost is the processor's time for an
automatic fit, over that for a fit with the same number given.
"""

import argparse
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np

import pyro_scholar as ps

N_WORDS = 2000


def planted(n_topics: int, n_documents: int, length: int, data: Path) -> tuple[ps.Corpus, int]:
    """By LDA's story, with topics of uneven size and three tenths of the tokens in common."""
    rng = np.random.default_rng(n_topics)
    usual = 1 / np.arange(1, N_WORDS + 1) ** 0.7
    usual /= usual.sum()
    topics = rng.dirichlet(120 * usual, n_topics)
    theta = rng.dirichlet(0.15 * np.linspace(0.5, 1.5, n_topics), n_documents)
    counts = rng.multinomial(length, 0.7 * theta @ topics + 0.3 * usual)
    return ps.Corpus.from_counts(counts, None), n_topics


def real(name: str, column: str, n_categories: int, data: Path) -> tuple[ps.Corpus, int]:
    """The documents of some categories, drawn at random."""
    corpus = ps.Corpus.read(data / f"{name}.csv.gz")
    categories = corpus.metadata[column]
    chosen = np.random.default_rng(0).permutation(categories.unique())[:n_categories]
    return corpus[categories.isin(chosen).to_numpy()], n_categories


CORPORA = {
    "planted-5": partial(planted, 5, 1000, 60),
    "planted-10": partial(planted, 10, 2000, 60),
    "planted-30": partial(planted, 30, 4000, 80),
    "planted-30-short": partial(planted, 30, 4000, 25),
    "congress_bills": partial(real, "congress_bills", "major", 20),
    "congress_bills-10": partial(real, "congress_bills", "major", 10),
    "20ng": partial(real, "20ng", "group", 20),
    "20ng-8": partial(real, "20ng", "group", 8),
}


def timed(n_topics: int | str, corpus: ps.Corpus) -> tuple[ps.Scholar, float]:
    start = time.process_time()
    fit = ps.Scholar(n_topics, verbose=False).fit(corpus)
    return fit, time.process_time() - start


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA_FOLDER", help="see benchmarks/README.md")
    parser.add_argument("--only", nargs="+", choices=CORPORA, default=CORPORA)
    args = parser.parse_args()
    warnings.simplefilter("ignore", ps.ScholarWarning)
    for name in args.only:
        corpus, known = CORPORA[name](args.data)
        fit, seconds = timed("auto", corpus)
        found = fit.topic_count_
        cost = seconds / timed(found.n_topics, corpus)[1]
        print(
            f"{name}: {len(corpus):,} documents, {known} known, {found.n_topics} chosen, "
            f"range {found.range}, {seconds:.0f} seconds, {cost:.1f} times one fit"
        )
        print(found.table.set_index("n_topics")["recurring"].round(1).to_dict(), flush=True)
