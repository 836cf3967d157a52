"""The size and the intervals of latents, on corpora drawn from the model itself.

    python benchmarks/latents.py [--runs 12] [--cases pooled slope frailty] [--recipes exact fast]
    python benchmarks/latents.py --nuts

Each corpus has 1,000 documents of 60 tokens, 4 topics and 200 words, and goes through `recover`.
With --nuts, one smaller corpus is fitted, and the fit's posterior is set beside that of NUTS.
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import torch
from pyro.nn import PyroModule
from torch import nn

import pyro_scholar as ps
from pyro_scholar import parts

SPREAD = "prevalence.(1|group).spread"


class Slope(PyroModule):
    """A global latent in the prior of r."""

    def __init__(self, schema, point=True):
        super().__init__()
        self.background, self.scale = nn.Buffer(schema.background), nn.Buffer(schema.prior_scale)
        self.topics, self.x = parts.Topics(schema), schema.number("x")
        self.topics.infer["point"] = point

    def document(self, batch, topics, mean):
        r = pyro.sample("r", dist.Normal(mean, self.scale).to_event(1))
        theta = pyro.deterministic("theta", r.softmax(-1), event_dim=1)
        words = parts.BagOfWords(self.background + theta @ topics, batch.lengths)
        pyro.sample("words", words, obs=batch.words)
        return theta

    def forward(self, batch):
        topics = self.topics()
        slope = pyro.sample("slope", dist.Normal(0.0, 0.6).expand([len(topics)]).to_event(1))
        with batch.plate:
            self.document(batch, topics, batch[self.x][:, None] * slope)


class Frailty(Slope):
    """A latent of each document that only a count informs."""

    def __init__(self, schema, point=True):
        super().__init__(schema, point)
        self.y = schema.outcome("y", "count")

    def forward(self, batch):
        topics = self.topics()
        rates = pyro.sample("rates", dist.Normal(1.5, 0.7).expand([len(topics)]).to_event(1))
        spread = pyro.sample("spread", dist.HalfNormal(1.0))
        with batch.plate:
            theta = self.document(batch, topics, 0.0)
            frailty = pyro.sample("frailty", dist.Normal(0.0, 1.0))
            y, known = batch[self.y]
            with pyro.poutine.mask(mask=known):
                rate = (theta @ rates + spread * frailty).exp()
                pyro.sample(self.y.key, dist.Poisson(rate), obs=y)


CASES = {  # the settings, and the truths that are the same in every run
    "pooled": ({"prevalence": "party + (1|group)"}, {SPREAD: 0.5}),
    "slope": ({"model": Slope}, {}),
    "frailty": ({"model": Frailty}, {"spread": 0.8}),
}
RECIPES = {
    "exact": {"recipe": "exact"},
    "fast": {"recipe": "fast"},
    "guide": {"recipe": ps.Recipe.exact(draws=0)},
    "independent": {"recipe": ps.Recipe.exact(posterior="independent")},
    "normal-topics": {"recipe": "exact", "model_options": {"point": False}},  # not for pooled
}


def frame(size, n_words, n_groups):
    rng = np.random.default_rng(0)
    columns = {
        "party": rng.choice(["a", "b"], size),
        "group": [f"g{row % n_groups:02}" for row in range(size)],
        "x": rng.normal(size=size),
        "y": rng.poisson(6, size),
    }
    return ps.Corpus.from_counts(np.ones((size, n_words)), None, pd.DataFrame(columns))


def beside_nuts(case):
    """On what the words decide: weights less their means over topics and over levels."""
    settings, values = CASES[case]
    story = ps.Scholar(3, verbose=False, **settings)
    values = dict.fromkeys(values, 0.8) | {"topics": 4.0 * (np.arange(40) // 10 == np.c_[:3])}
    fit = story.fit(story.simulate(frame(300, 40, 12), length=60, values=values).corpus)
    both = fit.draws(2000), fit.draws(400, method="nuts")
    for site in sorted(both[0].keys() - {"topics"}):
        own, nuts = (draws[site] for draws in both)
        for axis in range(1, own.ndim if site != "rates" else 0):
            own, nuts = (each - each.mean(axis, keepdims=True) for each in (own, nuts))
        gap, ratio = abs(own.mean(0) - nuts.mean(0)) / nuts.std(0), own.std(0) / nuts.std(0)
        print(f"{case}, {site}: means up to {gap.max():.2f} sd apart, ", end="")
        print(f"sds {ratio.min():.2f} to {ratio.max():.2f} of NUTS's")
    print(both[1].diagnostics, f"{both[1].divergences} divergences", sep="\n", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=int, default=12)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--recipes", nargs="+", choices=RECIPES, default=["exact", "fast"])
    parser.add_argument("--nuts", action="store_true")
    args = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", ps.ScholarWarning)
    for case in args.cases:
        if args.nuts:
            beside_nuts(case)
            continue
        for recipe in args.recipes:
            (settings, values), began = CASES[case], time.process_time()
            story = ps.Scholar(4, verbose=False, **settings, **RECIPES[recipe])
            result = story.recover(frame(1000, 200, 25), runs=args.runs, length=60, values=values)
            seconds = (time.process_time() - began) / args.runs
            print(f"\n{case}, {recipe}: {seconds:.0f} CPU seconds a run\n{result}", flush=True)


if __name__ == "__main__":
    main()
