"""Hierarchies on real text: whether they converge, their spreads, and their time.

    python benchmarks/hierarchies.py DATA_FOLDER [--cases senate news random] [--shuffles 5]

Each case has 1,000 documents and 10 topics, and is timed beside a fast fit with no covariate.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import pyro_scholar as ps

SIZE = 1000
POOLED = {"prevalence": "party + (1|group)"}
CASES = {
    "senate": {"model": "hierarchical", "model_options": {"groups": ["party", "senator"]}},
    "news": POOLED,
    "random": POOLED,
}


def read(folder, case, seed):
    """The newsgroups get a party by the flip of a coin, and for `random` are shuffled."""
    name = "senate_press" if case == "senate" else "20ng"
    table = pd.read_csv(folder / f"{name}.csv.gz").sample(SIZE, random_state=0)
    if case != "senate":
        table["party"] = np.random.default_rng(0).choice(["a", "b"], SIZE)
    if case == "random":
        table["group"] = np.random.default_rng(seed).permutation(table["group"].to_numpy())
    return table


def timed(table, **settings):
    began = time.process_time()
    fit = ps.Scholar(10, verbose=False, **settings).fit(table)
    return fit, time.process_time() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path, metavar="DATA_FOLDER", help="see benchmarks/README.md")
    parser.add_argument("--shuffles", type=int, default=5, help="of the random groups")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    args = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", ps.ScholarWarning)
    for case in args.cases:
        _, fast_seconds = timed(read(args.data, case, 0))
        for seed in range(args.shuffles if case == "random" else 1):
            fit, seconds = timed(read(args.data, case, seed), **CASES[case])
            print(f"\n{case}: {seconds:.0f} CPU seconds, and {fast_seconds:.1f} for the fast fit")
            print(fit.verdict_, fit.verdict_.sampler)
            summary = fit.posterior_summary()
            scales = summary[summary["site"].str.contains("spread|stretch")]
            print(scales[["site", "mean", "lower", "upper"]].round(3), flush=True)


if __name__ == "__main__":
    main()
