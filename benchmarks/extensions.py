"""Completion perplexity on State of the Union addresses that were held out whole.

    python benchmarks/extensions.py [--seeds 2] [--development]

The addresses are dealt into five folds. Fold 0 is the test split.
With --development it is left out altogether, and fold 1 is scored: choose settings there.
"""

import argparse

import numpy as np

import pyro_scholar as ps

NESTED, WALK = "(1|party/president)", "rw(year)"
FITS = {
    "flat": {},
    "hierarchical": {"model": "hierarchical", "model_options": {"groups": ["party", "president"]}},
    f"prevalence and content `{NESTED}`": {"prevalence": NESTED, "content": NESTED},
    "dynamic": {"model": "dynamic", "model_options": {"time": "year"}},
    f"prevalence and content `{WALK}`": {"prevalence": WALK, "content": WALK},
    f"prevalence alone `{WALK}`": {"prevalence": WALK},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--development", action="store_true")
    args = parser.parse_args()

    corpus = ps.datasets.state_of_the_union()
    addresses = corpus.metadata["speech_id"].astype(str)
    order = np.random.default_rng(0).permutation(np.unique(addresses))
    folds = addresses.map({address: place % 5 for place, address in enumerate(order)}).to_numpy()
    scored = int(args.development)
    train, test = corpus[folds > scored], corpus[folds == scored]
    print(f"{len(train):,} passages to train on, and {len(test):,} to score.\n")

    print("| Fit | Completion perplexity | Range over seeds | NPMI |\n|---|---|---|---|")
    shared = {"preprocessing": ps.Preprocessing(max_words=2000), "verbose": False}
    for name, settings in FITS.items():
        fits = (
            ps.Scholar(20, recipe="fast", random_state=s, **shared, **settings)
            for s in range(args.seeds)
        )
        results = [fit.fit(train).evaluate(test) for fit in fits]
        perplexity = np.array([result["completion_perplexity"] for result in results])
        npmi = np.mean([result["npmi"] for result in results])
        extremes = f"{perplexity.min():.0f} to {perplexity.max():.0f}"
        cells = name.replace("|", r"\|"), f"{perplexity.mean():.0f}", extremes, f"{npmi:.3f}"
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
