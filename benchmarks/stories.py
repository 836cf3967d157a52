"""Does each kind of story recover a truth that was drawn with NumPy, in size as well as pattern?

    python benchmarks/stories.py [--runs 5] [--cases weibull clusters ...]

Each corpus has 1,000 documents of 60 tokens, 4 topics and 200 words, and each fit has the defaults
of the exact recipe. A `size` is the slope of estimate on truth. Coverage is of 90% intervals.
"""

import argparse
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import torch
from pyro.nn import PyroModule
from scipy.optimize import linear_sum_assignment
from scipy.special import expit, softmax
from torch import nn

import pyro_scholar as ps
from pyro_scholar import parts

N, K, V, LENGTH = 1000, 4, 200, 60
SCALE = np.sqrt((1 - 1 / K) / ps.Recipe().alpha)


class World:
    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.background = rng.permutation(-0.8 * np.log(5 + np.arange(V)))
        self.topics = (rng.random((K, V)) < 0.2) * rng.gamma(6, 0.5, (K, V))

    def shares(self, mean=0.0):
        return softmax(self.rng.normal(mean, SCALE, (N, K)), axis=1)

    def corpus(self, theta, wording=0.0, length=LENGTH, **metadata):
        probs = softmax(self.background + theta @ self.topics + wording, axis=1)
        counts = self.rng.multinomial(length, probs)
        return ps.Corpus.from_counts(counts, None, pd.DataFrame(metadata, range(N)))

    def fit(self, corpus, **settings):
        fit = ps.Scholar(K, recipe="exact", verbose=False, **settings).fit(corpus)
        self.order = match(centred(self.topics, 0), centred(fit.components_, 0))
        return fit


def match(true, found):
    return linear_sum_assignment(-np.corrcoef(true, found)[: len(true), len(true) :])[1]


def centred(values, *axes):
    for axis in axes:
        values = values - values.mean(axis, keepdims=True)
    return values


def size(found, true):
    return np.sum(found * true) / np.sum(true**2)


def mean_of(fit, site):
    return fit.draws(500, site)[site].mean(0)


def coverage(fit, test, truth):
    table = fit.predict_interval(test)
    return np.mean((table["lower"].to_numpy() <= truth) & (truth <= table["upper"].to_numpy()))


def survival(world, family):
    """A third of the times are censored, by times that are drawn apart from them."""
    rng, weights = world.rng, np.linspace(-1.5, 1.5, K)

    def write():
        theta, is_weibull = world.shares(), family is ps.families.Weibull
        noise = rng.weibull(2, N) if is_weibull else rng.lognormal(0, 0.5, N)
        true, limit = 300 * np.exp(theta @ weights) * noise, rng.lognormal(0, 1, N)
        limit *= np.quantile(true / limit, 2 / 3)
        return world.corpus(theta, days=np.minimum(true, limit), open=true > limit), true

    fit = world.fit(write()[0], labels={"days": family(censored="open")})
    shape = np.exp(mean_of(fit, "label.days.shared")[0])
    return {
        "weights' size": size(centred(mean_of(fit, "label.days.weights")[world.order], 0), weights),
        "shape's size": shape / (2 if family is ps.families.Weibull else 0.5),
        "coverage": coverage(fit, *write()),
    }


def binomial(world):
    """With a pooled effect for each of 25 schools. The test's schools are all new."""
    rng, weights = world.rng, np.linspace(-2, 2, K)

    def write(first, n_schools):
        theta, school, trials = world.shares(), np.arange(N) % n_schools, rng.integers(5, 200, N)
        effects = rng.normal(size=n_schools)
        effects *= 0.6 / effects.std()
        right = rng.binomial(trials, expit(theta @ weights + effects[school] - 1))
        return world.corpus(theta, right=right, trials=trials, school=first + school), right

    labels = {"right": ps.families.Binomial("trials")}
    fit = world.fit(write(0, 25)[0], labels=labels, label_covariates="(1|school)")
    found = centred(mean_of(fit, "label.right.weights")[world.order], 0)
    return {
        "weights' size": size(found, weights),
        "spread's size": mean_of(fit, "label.right.by.(1|school).spread") / 0.6,
        "coverage": coverage(fit, *write(100, 500)),
    }


def clusters(world):
    rng, sizes = world.rng, np.array([0.5, 0.3, 0.2])
    means, cluster = 3.5 * np.eye(3, K), rng.choice(3, N, p=sizes)
    fit = world.fit(world.corpus(world.shares(means[cluster])), model="clusters")
    found = centred(mean_of(fit, "means")[:, world.order], 1)
    order = match(means, found)
    belief = fit.latents("cluster")["mean"].to_numpy().reshape(N, 3)[:, order]
    return {
        "means' size": size(found[order], centred(means, 1)),
        "shares' size": size(centred(mean_of(fit, "sizes")[order], 0), centred(sizes, 0)),
        "shares' sd": fit.draws(500, "sizes")["sizes"].std(0).mean(),
        "accuracy": np.mean(belief.argmax(1) == cluster),
        "stated accuracy": belief.max(1).mean(),
    }


def missing(world, policy="latent"):
    """x is missing for 40%, more often where w, which goes with it, is high."""
    rng, slopes = world.rng, np.array([1, -1, 0.5, -0.5])
    x = rng.normal(size=N)
    w = 0.7 * x + 0.7 * rng.normal(size=N)
    seen = np.where(rng.random(N) < expit(w - 0.5), np.nan, x)
    corpus = world.corpus(world.shares(x[:, None] * slopes), x=seen, w=w)
    fit = world.fit(corpus, prevalence="x + w", missing_covariates=policy)
    found = {name: centred(mean_of(fit, f"prevalence.{name}")[0, world.order], 0) for name in "xw"}
    return {
        "slopes' size": size(found["x"] / np.nanstd(seen), slopes),
        "false slopes of w": size(found["w"], slopes),
    }


class Titled(PyroModule):
    def __init__(self, schema):
        super().__init__()
        self.background, self.scale = nn.Buffer(schema.background), nn.Buffer(schema.prior_scale)
        self.topics, self.title = parts.Topics(schema), schema.words("title")

    def forward(self, batch):
        topics = self.topics()
        prior = dist.Normal(0.0, 3.0).expand([K, len(self.title.vocabulary)]).to_event(2)
        title_topics = pyro.sample("title_topics", prior, infer={"point": True})
        with batch.plate:
            r = pyro.sample("r", dist.Normal(0.0, self.scale).to_event(1))
            theta = pyro.deterministic("theta", r.softmax(-1), event_dim=1)
            words = parts.BagOfWords(self.background + theta @ topics, batch.lengths)
            pyro.sample("words", words, obs=batch.words)
            counts, known = batch[self.title]
            title = parts.BagOfWords(self.title.background + theta @ title_topics, counts.sum(-1))
            with pyro.poutine.mask(mask=known):
                pyro.sample(self.title.key, title, obs=counts)


def titles(world):
    """Texts of 20 tokens, and titles of 20 from another 40 words."""
    words = np.array([a + b + "x" for a in "bcdfg" for b in "aeiouyhj"])
    topics = 3.0 * (np.arange(40) // 10 == np.arange(K)[:, None])

    def write():
        theta = world.shares()
        counts = world.rng.multinomial(20, softmax(theta @ topics, axis=1))
        title = [" ".join(words.repeat(row)) for row in counts]
        return world.corpus(theta, length=20, title=title), theta

    fit, (test, theta) = world.fit(write()[0], model=Titled), write()
    places = pd.Index(fit.model_.title.vocabulary).get_indexer(words)
    found = mean_of(fit, "title_topics")[world.order][:, places]
    scores = {"title topics' size": size(centred(found, 0, 1), centred(topics, 0, 1))}
    for name, data in [("", test), (" with no title", test.with_metadata(test.metadata[[]]))]:
        table = fit.latents("theta", data, level=0.9)[["lower", "upper"]].to_numpy()
        lower, upper = table.T.reshape(2, N, K)[..., world.order]
        scores[f"theta's coverage{name}"] = np.mean((lower <= theta) & (theta <= upper))
        scores[f"width{name}"] = np.mean(upper - lower)
    return scores


def lda(world):
    phi, theta = world.rng.dirichlet([0.1] * V, K), world.rng.dirichlet([0.1] * K, N)
    fit = world.fit(
        ps.Corpus.from_counts(world.rng.multinomial(LENGTH, theta @ phi), None), model="lda"
    )
    order = match(phi, fit.components_)
    return {
        "topics' size": size(centred(fit.components_[order], 0), centred(phi, 0)),
        "theta's size": size(fit.transform().to_numpy()[:, order] - 1 / K, theta - 1 / K),
    }


def ideal_points(world):
    rng, author, theta = world.rng, np.arange(N) % 40, world.shares()
    position, slant = rng.normal(size=40), rng.normal(0, 0.4, (K, V))
    position = centred(position, 0) / position.std()
    corpus = world.corpus(theta, (position[author, None] * theta) @ slant, author=author)
    fit = world.fit(corpus, model="ideal_points")
    found = mean_of(fit, "position")[:40]
    return {
        "positions' size": abs(size(found, position)),
        "correlation": abs(np.corrcoef(found, position)[0, 1]),
        "spread's size": mean_of(fit, "spread") / 0.4,
    }


CASES = {
    "weibull": partial(survival, family=ps.families.Weibull),
    "log_normal": partial(survival, family=ps.families.LogNormal),
    "missing": missing,
    "filled": partial(missing, policy="fill"),
} | {case.__name__: case for case in (binomial, clusters, titles, lda, ideal_points)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    args = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", ps.ScholarWarning)
    for case in args.cases:
        began = time.process_time()
        table = pd.DataFrame([CASES[case](World(seed)) for seed in range(args.runs)], dtype=float)
        print(f"\n{case}: {(time.process_time() - began) / args.runs:.0f} CPU seconds a run")
        print(table.agg(["mean", "min", "max"]).T.round(2).to_string(), flush=True)


if __name__ == "__main__":
    main()
