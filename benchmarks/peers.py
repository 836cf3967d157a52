"""Quality against time beside other topic-model tools, each on one thread.

    python benchmarks/peers.py DATA_FOLDER [--corpora 20ng ...] [--systems NAME ...] [--limit N]

Every system is fitted afresh with 1, 3, 10, 30, ... times a small amount of training, until a fit
takes more than a third of the limit. So none is charged for iterations that it does not need.
The systems that take metadata are given the corpus's label, and so have no NMI with it. Those that
take embeddings get the same ones, and each is charged the time that they took.
"""

# ruff: noqa: E402  (the thread pools read their sizes on import)
import os

for pool in ("OMP", "MKL", "OPENBLAS", "RAYON", "NUMBA"):
    os.environ[f"{pool}_NUM_THREADS"] = "1"

import argparse
import time
import warnings
from functools import cached_property, partial
from pathlib import Path

import common
import numpy as np
import pandas as pd
import tomotopy
import topica
from bertopic import BERTopic
from gensim.matutils import Sparse2Corpus
from gensim.models import LdaModel
from matplotlib.figure import Figure
from sentence_transformers import SentenceTransformer
from sklearn.cluster import KMeans
from sklearn.decomposition import LatentDirichletAllocation
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import normalized_mutual_info_score

import pyro_scholar as ps

SCORED = 2500  # test documents for perplexity. NPMI uses them all.
CORPORA = ["20ng", "congress_bills", "imdb"]
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"  # BERTopic's default


class Job:
    """Each method sets a system up and returns (train, read). Only `train` is timed.

    `read` gives the topics' word weights, a function that predicts documents' words, and each
    training document's shares of the topics. A system that lacks one gives None.
    """

    def __init__(self, train: ps.Corpus, task: common.Task, store: Path) -> None:
        self.store = store
        self.corpus, self.k, self.n_words = train, task.n_topics, task.n_words
        self.tokens, self.labels = common.tokens(train.counts), train.metadata[task.label]
        self.one_hot = pd.get_dummies(self.labels, drop_first=True).to_numpy(float)

    @cached_property
    def embedded(self):
        """The vectors and the seconds that they took. They are kept, for a run that resumes."""
        if not self.store.exists():
            model, began = SentenceTransformer(EMBEDDER, device="cpu"), time.process_time()
            vectors = model.encode(list(self.corpus.metadata["raw"]))
            np.savez(self.store, vectors=vectors, seconds=time.process_time() - began)
        with np.load(self.store) as kept:
            return kept["vectors"], float(kept["seconds"])

    def scholar(self, steps, role=None):
        settings = {role: self.labels.name} if role else {}
        fit = ps.Scholar(self.k, recipe=ps.Recipe(steps=steps), verbose=False, **settings)
        fit.unseen_levels, fit.missing_covariates = "average", "fill"

        def predict(counts):
            unknown = pd.DataFrame({self.labels.name: [None] * counts.shape[0]})
            return fit.predict_words(ps.Corpus.from_counts(counts, fit.vocabulary_, unknown))

        def read():
            print(f"{len(fit.verdict_.dead_topics)} topics are barely used.")
            return fit.components_, predict, None if role else fit.shares().to_numpy()

        return partial(fit.fit, self.corpus), read

    def scholar_with_embeddings(self, _):
        fit = ps.Scholar(self.k, embeddings="embedding", verbose=False)
        train = partial(fit.fit, self.corpus.with_embeddings(self.embedded[0]))
        return train, lambda: (fit.components_, None, fit.shares().to_numpy())

    def bertopic(self, _, k_means=False):
        """With K topics beside the outliers, which then go to their nearest topic."""
        texts, vectors = [" ".join(words) for words in self.tokens], self.embedded[0]

        def make():
            words = CountVectorizer(analyzer=str.split, vocabulary=[*map(str, range(self.n_words))])
            clusters = {"hdbscan_model": KMeans(self.k, random_state=0)} if k_means else {}
            model = BERTopic(vectorizer_model=words, nr_topics=self.k + 1, **clusters)
            model.umap_model.random_state = 0
            return model

        def read():
            topics = model.topics_
            if -1 in topics:
                topics = model.reduce_outliers(
                    texts, topics, strategy="embeddings", embeddings=vectors
                )
            return (
                model.c_tf_idf_.toarray()[int(-1 in model.topics_) :],
                None,
                np.eye(self.k + 1)[topics],
            )

        make().umap_model.fit(vectors[:4100])  # so that compiling UMAP is not timed
        model = make()
        return partial(model.fit, texts, vectors), read

    def tomotopy(self, sweeps, kind):
        responses = {"vars": "l" * self.one_hot.shape[1]} if kind == "SLDA" else {}
        model = getattr(tomotopy, f"{kind}Model")(k=self.k, seed=0, **responses)
        for words, label, y in zip(self.tokens, self.labels, self.one_hot, strict=True):
            extra = {"LDA": {}, "DMR": {"metadata": label}, "SLDA": {"y": y.tolist()}}[kind]
            model.add_doc(words, **extra)

        def read():
            alpha = np.reshape(model.alpha, (self.k, -1)).mean(axis=1)
            shares = np.array([document.get_topic_dist() for document in model.docs])
            phi = common.tomotopy_topics(model, self.n_words)
            return phi, common.mixture_predictor(phi, alpha), shares if kind == "LDA" else None

        return partial(model.train, sweeps, workers=1), read

    def gensim(self, passes):
        documents = list(Sparse2Corpus(self.corpus.counts, documents_columns=False))
        words = dict(enumerate(self.corpus.vocabulary))
        model = LdaModel(
            None, self.k, words, passes=passes, alpha="auto", eval_every=None, random_state=0
        )
        return partial(model.update, documents), lambda: self.mixture(
            model.get_topics(), model.alpha
        )

    def sklearn(self, iterations):
        model = LatentDirichletAllocation(self.k, max_iter=iterations, random_state=0)
        alpha = np.full(self.k, 1 / self.k)
        return partial(model.fit, self.corpus.counts), lambda: self.mixture(
            model.components_, alpha
        )

    def topica(self, iterations, kind):
        model = getattr(topica, kind)(self.k, seed=0)
        settings = {"prevalence": self.one_hot, "num_threads": 1}
        settings = settings if kind == "STM" else {"covariates": self.one_hot}

        def read():
            phi = np.full((self.k, self.n_words), 1e-12)
            phi[:, [int(word) for word in model.vocabulary]] = model.topic_word
            # Its Scholar does not expose a document's word distribution.
            predict = (lambda c: model.transform(common.tokens(c)) @ phi) if kind == "STM" else None
            return phi, predict, None

        return partial(model.fit, self.tokens, iters=iterations, progress=False, **settings), read

    def mixture(self, weights, alpha):
        phi, alpha = weights / weights.sum(axis=1, keepdims=True), np.asarray(alpha)
        return (
            phi,
            common.mixture_predictor(phi, alpha),
            common.fold_in(phi, alpha, self.corpus.counts),
        )


SYSTEMS = {  # how to set it up, and its amounts of training; None is the default
    "pyro-scholar": (Job.scholar, [30, 100, None, 1500]),
    "pyro-scholar, prevalence": (partial(Job.scholar, role="prevalence"), [None]),
    "pyro-scholar, label": (partial(Job.scholar, role="labels"), [None]),
    "pyro-scholar, embeddings": (Job.scholar_with_embeddings, [None]),
    **{
        f"tomotopy {kind}": (partial(Job.tomotopy, kind=kind), [10, 30, 100, 300, 1000])
        for kind in ("LDA", "DMR", "SLDA")
    },
    "gensim LDA": (Job.gensim, [1, 3, 10, 30]),
    "scikit-learn LDA": (Job.sklearn, [1, 3, 10, 30, 100]),
    "topica Scholar": (partial(Job.topica, kind="Scholar"), [1, 3, 10, 30, 100, 200]),
    "topica STM": (partial(Job.topica, kind="STM"), [1, 3, 10, 30, 100]),
    "BERTopic": (Job.bertopic, [None]),
    "BERTopic, k-means": (partial(Job.bertopic, k_means=True), [None]),
}


def run(name: str, args: argparse.Namespace, results: common.Results) -> None:
    train, test, _ = common.load(args.data, name)
    job = Job(train, common.TASKS[name], args.output / f"{name}.npz")
    scored = test.counts[:: max(1, len(test) // SCORED)]
    frequency = train.counts.sum(axis=0).A1 + 1
    job.scholar(2)[0]()  # torch imports its optimisers on first use
    for system in args.systems:
        set_up, amounts = SYSTEMS[system]
        for amount in amounts:
            key = {"corpus": name, "system": system, "amount": amount}
            if not results.has(**key):
                fit, read = set_up(job, amount)
                began = time.process_time()
                fit()
                seconds, (weights, predict, shares) = time.process_time() - began, read()
                seconds += job.embedded[1] if "BERT" in system or "embeddings" in system else 0
                is_relative = "scholar" in system or "BERT" in system  # to frequency, already
                lift = weights if is_relative else weights / frequency
                main = None if shares is None else shares.argmax(axis=1)
                results.add(
                    **key,
                    seconds=seconds,
                    nmi=None if main is None else normalized_mutual_info_score(job.labels, main),
                    npmi=common.coherence(weights, test.counts),
                    npmi_by_lift=common.coherence(lift, test.counts),
                    perplexity=predict and common.completion_perplexity(predict, scored),
                )
            if (
                next(r for r in results.rows if key.items() <= r.items())["seconds"]
                > args.limit / 3
            ):
                break


def plot(table: pd.DataFrame) -> Figure:
    corpora = table.groupby("corpus")
    figure = Figure(figsize=(15, 3.4 * len(corpora)), layout="constrained")
    axes = figure.subplots(len(corpora), 4, squeeze=False)
    colours = ["#000000"] * 4 + ["#0072B2"] * 3 + ["#E69F00", "#009E73", "#D55E00", "#CC79A7"]
    colours += ["#56B4E9"] * 2
    styles = dict(zip(SYSTEMS, zip(colours, "oP*ds^vDX<>hp", strict=True), strict=True))
    titles = {
        "nmi": "NMI with the label",
        "npmi": "NPMI",
        "npmi_by_lift": "NPMI by lift",
        "perplexity": "Perplexity, lower is better",
    }
    for panels, (corpus, rows) in zip(axes, corpora, strict=True):
        for ax, (measure, title) in zip(panels, titles.items(), strict=True):
            for system, (colour, marker) in styles.items():
                runs = rows[rows["system"] == system].sort_values("seconds")
                ax.plot(
                    runs["seconds"],
                    runs[measure],
                    color=colour,
                    marker=marker,
                    label=system,
                    lw=1,
                    ms=5,
                )
            ax.set(xscale="log", xlabel="Seconds on one thread", title=f"{corpus}: {title}")
            ax.spines[["top", "right"]].set_visible(False)
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside right upper", frameon=False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, metavar="DATA_FOLDER", help="see benchmarks/README.md")
    parser.add_argument("-o", "--output", type=Path, default=Path("results/peers"))
    parser.add_argument("--corpora", nargs="*", choices=common.TASKS, default=CORPORA)
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=SYSTEMS, metavar="NAME")
    parser.add_argument("--limit", type=float, default=120, help="about the longest fit's seconds")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    results = common.Results(args.output / "results.jsonl")
    for name in args.corpora:
        run(name, args, results)
    print(results.table().round(3).to_string(index=False))
    plot(results.table()).savefig(args.output / "peers.png", dpi=100)


if __name__ == "__main__":
    main()
