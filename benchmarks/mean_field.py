"""How often the guide's 95% intervals hold the truth, on corpora drawn from the model itself.

    python benchmarks/mean_field.py [--corpora 15]

Each corpus has 1,000 documents of 60 tokens, 4 topics and 200 words. Prevalence depends on a
party, whose weights come from their prior, and on 25 groups with a spread of 0.5.

The words cannot tell a shift of r from none, and no level is a reference, so a weight as the table
gives it is partly decided by its prior. The contrasts are what the words do decide: weights less
their means over topics and over levels.

It also counts the predictive checks that fail. The model is right, so one in twenty should.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.stats import norm

import pyro_scholar as ps

SIZE, N_TOPICS, N_WORDS, LENGTH, N_GROUPS = 1000, 4, 200, 60, 25
FORMULA = "party + (1|group)"
SPREAD = "prevalence.(1|group).spread"
WEIGHTS = {"party": "prevalence.party", "group": "prevalence.(1|group)"}
TOPICS = 4.0 * (np.arange(N_WORDS) // 40 == np.arange(N_TOPICS)[:, None])
RECIPES = {
    "fast": ps.Recipe(),
    "kl_weight=1": ps.Recipe(kl_weight=1),
    "kl_weight=1, word_dropout=0": ps.Recipe(kl_weight=1, word_dropout=0),
}


def draw(seed):
    rng = np.random.default_rng(seed)
    groups = [f"g{row % N_GROUPS:02}" for row in range(SIZE)]
    metadata = pd.DataFrame({"party": rng.choice(["a", "b"], SIZE), "group": groups})
    frame = ps.Corpus.from_counts(np.ones((SIZE, N_WORDS)), None, metadata)
    values = {"topics": TOPICS, SPREAD: 0.5, "prevalence.(1|group).mean": 0.0}
    story = ps.Scholar(N_TOPICS, prevalence=FORMULA)
    return story.simulate(frame, length=LENGTH, values=values, random_state=seed)


def compare(fit, truth):
    """For each quantity: its true values, their estimates, and the intervals' ends."""
    similarity = np.corrcoef(TOPICS, fit.components_)[:N_TOPICS, N_TOPICS:]
    order = linear_sum_assignment(-similarity)[1]
    sites = dict(list(fit.posterior_summary().groupby("site")))
    for name, site in WEIGHTS.items():
        mean, sd, lower, upper = (
            sites[site][column].to_numpy().reshape(-1, N_TOPICS)[:, order].ravel()
            for column in ("mean", "sd", "lower", "upper")
        )
        true = truth[site].ravel()
        yield f"{name} weights", true, mean, lower, upper
        centring = np.kron(*(np.eye(n) - 1 / n for n in truth[site].shape))
        centred, margin = centring @ mean, norm.ppf(0.975) * np.sqrt(centring**2 @ sd**2)
        yield f"{name} contrasts", centring @ true, centred, centred - margin, centred + margin
    spread = sites[SPREAD][["mean", "lower", "upper"]].to_numpy().T
    yield "spread", truth[SPREAD].reshape(1), *spread


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--corpora", type=int, default=15)
    warnings.simplefilter("ignore", ps.ScholarWarning)
    rows, failed = [], {name: [] for name in RECIPES}
    for seed in range(parser.parse_args().corpora):
        simulated = draw(seed)
        for name, recipe in RECIPES.items():
            settings = {"prevalence": FORMULA, "recipe": recipe, "random_state": seed}
            fit = ps.Scholar(N_TOPICS, verbose=False, **settings).fit(simulated.corpus)
            failed[name].append(fit.predictive_check(replicates=40)["misfit"].mean())
            for quantity, true, mean, lower, upper in compare(fit, simulated.latents):
                covered = ((lower <= true) & (true <= upper)).mean()
                squares = np.square(mean - true).mean()
                slope = mean @ true / (true @ true)
                rows.append((name, quantity, covered, (upper - lower).mean() / 2, squares, slope))
    columns = ["recipe", "quantity", "coverage", "half_width", "rmse", "slope"]
    groups = pd.DataFrame(rows, columns=columns).groupby(columns[:2])
    table = groups.mean().assign(rmse=lambda t: t["rmse"] ** 0.5)
    table.insert(1, "std_error", groups["coverage"].sem())
    print(table.round(2).to_string())
    print("\nShare of predictive checks that fail")
    print(pd.DataFrame(failed).mean().round(2).to_string())


if __name__ == "__main__":
    main()
