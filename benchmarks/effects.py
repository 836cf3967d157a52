"""Do the intervals of `effects` cover the truth? A simulation that fits a model in every replicate.

    python benchmarks/effects.py [--sizes 300 3000 30000] [--replicates 15] [--recipe exact]

Documents come from a known story, drawn with NumPy alone. Ten coin flips act on them, two of each
kind: on nothing, on prevalence, on wording only, on both, and on length only, which they double.
The model has all ten as prevalence covariates, and the four that change wording as content.

The estimand is the effect that passes through the true topic shares, on the fitted model's scale:
the change in a fitted topic's mean share, over new documents, when a coin changes prevalence and
the rest is held as it was. It is exactly 0 for a coin that leaves prevalence alone, so wording that
leaks into the shares counts as an error. The generative effect, on the true shares, is the second
measure. A fit does not recover their scale, so intervals are not expected to cover it.
"""

import argparse
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.special import softmax

import pyro_scholar as ps

N_TOPICS, N_WORDS, LENGTH = 5, 300, 40
KINDS = ["nothing", "prevalence", "wording", "both", "length"]
COINS = pd.Series({f"{kind}_{copy}": kind for kind in KINDS for copy in (1, 2)})
SHIFTS = COINS.isin(["prevalence", "both"]).to_numpy()
REWORDS = COINS.isin(["wording", "both"]).to_numpy()
LENGTHENS = (COINS == "length").to_numpy()
WORDS = [f"word{column}" for column in range(N_WORDS)]


@dataclass
class Story:
    """Topics that overlap, words of unequal frequency, and wording that touches every word."""

    background: np.ndarray
    topics: np.ndarray
    shifts: np.ndarray  # coins x topics, added to r
    wording: np.ndarray  # coins x words, added to the logits

    @classmethod
    def draw(cls, rng: np.random.Generator) -> "Story":
        own = np.sort(rng.integers(0, N_TOPICS + 1, N_WORDS)) == np.arange(N_TOPICS)[:, None]
        topics = own * rng.uniform(2.5, 5.5, own.shape) + rng.normal(0, 0.3, own.shape)
        # Each coin raises one topic and lowers another.
        shifts = [rng.permutation([0.4, -0.4] + [0] * (N_TOPICS - 2)) for _ in COINS]
        wording = rng.normal(0, 0.4, (len(COINS), N_WORDS))
        return cls(
            rng.normal(0, 0.7, N_WORDS),
            topics,
            np.array(shifts) * SHIFTS[:, None],
            wording * REWORDS[:, None],
        )

    def write(self, rng, noise, shifting, rewording) -> tuple[sparse.csr_matrix, np.ndarray]:
        """Counts and true shares, given each document's coins as they shift and as they reword."""
        theta = softmax(noise + (shifting - 0.5) @ self.shifts, axis=1)
        logits = self.background + theta @ self.topics + (rewording - 0.5) @ self.wording
        lengths = rng.poisson(LENGTH * 2.0 ** (rewording @ LENGTHENS)) + 1
        # By the inverse CDF, so that two documents drawn from one seed differ as little as can be.
        rows = np.repeat(np.arange(len(noise)), lengths)
        edges = softmax(logits, axis=1).cumsum(axis=1) + np.arange(len(noise))[:, None]
        cells = np.searchsorted(edges.ravel(), rows + rng.random(len(rows)))
        tokens = np.ones(len(rows), int), (rows, cells % N_WORDS)
        return sparse.csr_matrix(tokens, logits.shape), theta


def population(rng: np.random.Generator, size: int) -> tuple[np.ndarray, np.ndarray]:
    popularity = np.linspace(-0.5, 0.5, N_TOPICS)
    return rng.normal(popularity, 1.2, (size, N_TOPICS)), rng.integers(0, 2, (size, len(COINS)))


def true_effects(rng, story: Story, fit: ps.Scholar, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The estimand and the generative effect, coins x topics, from pairs of new documents.

    A pair shares its noise, its length and its wording, and has opposite coins for prevalence.
    """
    noise, coins = population(rng, size)
    rewording = rng.integers(0, 2, coins.shape)
    metadata = pd.DataFrame({"any": rng.integers(0, 2, size)})
    fitted, true, seed = [], [], rng.integers(2**32)
    for shifting in (coins, 1 - coins):
        counts, theta = story.write(np.random.default_rng(seed), noise, shifting, rewording)
        corpus = ps.Corpus.from_counts(counts, WORDS, metadata)
        fitted.append(fit.effects("any", corpus).shares.to_numpy())
        true.append(theta)
    signs = (2.0 * coins - 1) * SHIFTS
    return tuple(np.linalg.lstsq(signs, first - second)[0] for first, second in (fitted, true))


def replicate(size: int, seed: int, recipe: str) -> pd.DataFrame:
    """One story, one corpus and one fit: a row for each coin and topic."""
    rng = np.random.default_rng([size, seed])
    story, (noise, coins) = Story.draw(rng), population(rng, size)
    counts, _ = story.write(rng, noise, coins, coins)
    corpus = ps.Corpus.from_counts(counts, WORDS, pd.DataFrame(coins, columns=COINS.index))
    names = list(COINS.index)
    fit = ps.Scholar(
        N_TOPICS,
        prevalence=names,
        content=list(COINS.index[REWORDS]),
        recipe=recipe,
        random_state=seed,
        verbose=False,
    ).fit(corpus)
    found = fit.effects(names)
    estimand, generative = true_effects(rng, story, fit, max(2000, size // 2))
    likeness = np.corrcoef(fit.components_, story.topics)[:N_TOPICS, N_TOPICS:]
    match = linear_sum_assignment(-likeness)[1]
    # What a plain regression on the same shares would report, with no allowance for wording.
    renamed = corpus.with_metadata(corpus.metadata.add_prefix("plain_"))
    plain = fit.effects(list(renamed.metadata), renamed).table
    return found.table.assign(
        documents=size,
        seed=seed,
        kind=np.tile(COINS, N_TOPICS),
        estimand=estimand.T.ravel(),
        generative=generative[:, match].T.ravel(),
        targeted=(story.shifts[:, match] != 0).T.ravel(),
        plain_lower=plain["lower"],
        plain_upper=plain["upper"],
    )


def summarize(rows: pd.DataFrame) -> pd.Series:
    """Power and attenuation are those of the two topics that each coin raises and lowers."""
    aimed = rows[rows["targeted"]]
    truth = aimed["generative"]
    return pd.Series(
        {
            "coverage": rows["estimand"].between(rows["lower"], rows["upper"]).mean(),
            "plain": rows["estimand"].between(rows["plain_lower"], rows["plain_upper"]).mean(),
            "generative": rows["generative"].between(rows["lower"], rows["upper"]).mean(),
            "power": ((aimed["p_value"] < 0.05) & (aimed["estimate"] * truth > 0)).mean(),
            "slope": aimed["estimate"] @ truth / (truth @ truth) if len(aimed) else np.nan,
            "distance": np.sqrt(np.square(rows["estimate"] - rows["generative"]).mean()),
            "half_width": (rows["upper"] - rows["lower"]).mean() / 2,
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--sizes", type=int, nargs="+", default=[300, 3000, 30_000])
    parser.add_argument("--replicates", type=int, default=15)
    parser.add_argument("--recipe", default="fast")
    parser.add_argument("--rows", help="a CSV file for every interval")
    args = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", ps.ScholarWarning)
    rows = pd.concat(
        [
            replicate(size, seed, args.recipe)
            for size in args.sizes
            for seed in range(args.replicates)
        ],
        ignore_index=True,
    )
    if args.rows:
        rows.to_csv(args.rows, index=False)
    print(rows.groupby(["documents", "kind"], sort=False).apply(summarize).round(3).to_string())


if __name__ == "__main__":
    main()
