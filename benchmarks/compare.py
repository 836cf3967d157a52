"""Whether `compare` finds the true model, and how often it tells two seeds of one model apart.

python benchmarks/compare.py [--only NAME ...] [--seeds 5]

The corpora are simulated, or come with the package. The models of a table have the same recipe.
"""

import argparse
import warnings
from itertools import combinations

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
from scipy.special import softmax

import pyro_scholar as ps
from pyro_scholar import parts
from pyro_scholar.errors import VerdictWarning
from pyro_scholar.models.unsupervised import Unsupervised

N_DOCUMENTS, N_TOPICS, N_WORDS, LENGTH, N_GROUPS = 1000, 4, 200, 60, 25


class Bursty(Unsupervised):
    def forward(self, batch):
        topics = pyro.sample("topics", dist.Normal(0.0, self.topic_scale).to_event(2))
        evenness = pyro.sample("evenness", dist.LogNormal(4.0, 1.0))
        with batch.plate:
            r = pyro.sample("r", dist.Normal(0.0, self.prior_scale).to_event(1))
            theta = pyro.deterministic("theta", r.softmax(-1), event_dim=1)
            probs = (self.background + theta @ parts.as_matrix(topics)).softmax(-1)
            words = dist.DirichletMultinomial(evenness[..., None] * probs)
            pyro.sample("words", words, obs=batch.words)


def plant(evenness=None, spread=0.0):
    """Training and test documents, with an overdispersed count and a group."""
    rng = np.random.default_rng(0)
    topics = 3.0 * (np.arange(N_WORDS) % (N_TOPICS + 1) == np.arange(N_TOPICS)[:, None])
    group = rng.integers(N_GROUPS, size=N_DOCUMENTS)
    means = rng.normal(0, spread, (N_GROUPS, N_TOPICS))[group]
    theta = softmax(rng.normal(means, 1.3), axis=1)
    probs = softmax(theta @ topics, axis=1)
    if evenness:
        probs = np.array([rng.dirichlet(evenness * row) for row in probs])
    rates = np.exp(1 + theta[:, 0] - theta[:, 1]) * rng.gamma(2, 1 / 2, N_DOCUMENTS)
    metadata = pd.DataFrame({"replies": rng.poisson(rates), "group": [f"g{g}" for g in group]})
    return ps.Corpus.from_counts(rng.multinomial(LENGTH, probs), None, metadata).split(0.3)


def fit(train, n_topics=N_TOPICS, **settings):
    return ps.Scholar(n_topics, verbose=False, **settings).fit(train)


def show(title, table):
    print(title, table.assign(errors=table["difference"] / table["se"]).round(1), sep="\n")


def words(args):
    for truth, evenness in (("bursty", 100), ("even", None)):
        train, test = plant(evenness)
        fits = {"bursty": fit(train, model=Bursty), "even": fit(train, recipe="exact")}
        show(f"The words are {truth}.", ps.compare(fits, test))
        measures = pd.DataFrame({name: each.evaluate(test) for name, each in fits.items()})
        print(measures.loc[["completion_perplexity", "perplexity_bound"]].round(1))


def label(args):
    train, test = plant()
    fits = {name: fit(train, labels={"replies": name}) for name in ("negative_binomial", "poisson")}
    show("The label is a negative binomial.", ps.compare(fits, test, "replies"))


def hierarchy(args):
    for spread in (1.0, 0.0):
        train, test = plant(spread=spread)
        fits = {"groups": fit(train, prevalence="(1|group)"), "none": fit(train, recipe="exact")}
        show(f"The groups' spread is {spread}.", ps.compare(fits, test))


def seeds(args):
    speeches = ps.datasets.state_of_the_union()[::4]
    numbers = pd.Series(list(speeches.texts)).str.count(r"\d[\d,.]*").to_numpy()
    speeches = speeches.with_metadata(speeches.metadata.assign(replies=numbers))
    label = {"labels": {"replies": "negative_binomial"}}
    real = {"n_topics": 10, "preprocessing": ps.Preprocessing(max_words=1000)}
    for name, (train, test), settings in (
        ("planted", plant(), label),
        ("planted groups", plant(spread=1.0), label | {"prevalence": "(1|group)"}),
        ("State of the Union", speeches.split(300), label | real),
    ):
        fits = [fit(train, random_state=seed, **settings) for seed in range(args.seeds)]
        for target in ("words", "replies"):
            scores = [each.log_scores(test, target) for each in fits]
            gaps = [a - b for a, b in combinations(scores, 2)]
            errors = np.abs([gap.mean() / gap.sem() for gap in gaps])
            spread = np.std([each.sum() for each in scores], ddof=1)
            print(
                f"{name}, {target}: {(errors > 2).sum()} of {len(errors)} pairs of seeds differ by "
                f"two standard errors, and the widest gap is {errors.max():.1f}. Their scores have "
                f"a standard deviation of {spread:.1f}."
            )


if __name__ == "__main__":
    checks = {each.__name__: each for each in (words, label, hierarchy, seeds)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=checks, default=checks)
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", VerdictWarning)
    for chosen in arguments.only:
        checks[chosen](arguments)
