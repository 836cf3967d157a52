"""How sure are a label's probabilities, with 1,000 labels, before and after their temperature?

    python benchmarks/calibration.py DATA_FOLDER [--topics 20 50] [--documents 1000]

It uses the State of the Union and whichever other corpora of LABELS the folder holds, as
NAME.csv.gz, and leaves out any test split. The gap is the mean probability of the likeliest level,
less the accuracy, in up to 2,000 other documents.
"""

import argparse
import warnings
from pathlib import Path

import pandas as pd

import pyro_scholar as ps

LABELS = {
    "20ng": "group",
    "imdb": "sentiment",
    "poliblog": "rating",
    "congress_bills": "major",
    "sotu": "party",
}


def run(frame: pd.DataFrame, label: str, n_topics: int, args: argparse.Namespace) -> dict:
    frame = frame[frame["split"] == "train"] if "split" in frame else frame
    frame = frame.sample(frac=1, random_state=0, ignore_index=True).astype({label: str})
    size = min(2000, len(frame) // 3)
    test, train = frame[:size], frame[size : size + args.documents].copy()
    train.loc[train.index[1000:], label] = None
    fit = ps.Scholar(n_topics, labels=label, recipe=args.recipe, verbose=False).fit(train)
    outcome, row = fit.schema_.outcomes[label], {}
    test = test[test[label].isin(outcome.levels)]
    for name in ("after", "before"):
        results, sureness = fit.evaluate(test), fit.predict_proba(test).max(axis=1).mean()
        row["accuracy"] = results[f"{label}.accuracy"]
        row[f"gap {name}"] = sureness - row["accuracy"]
        row[f"error {name}"] = results[f"{label}.calibration_error"]
        outcome.temperature = 1.0
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path, metavar="DATA_FOLDER", help="see benchmarks/README.md")
    parser.add_argument("--topics", type=int, nargs="+", default=[20, 50])
    parser.add_argument("--documents", type=int, default=1000, help="the rest have no label")
    parser.add_argument("--recipe", default="fast")
    args = parser.parse_args()
    warnings.simplefilter("ignore", ps.ScholarWarning)
    paths = {name: path for name in LABELS if (path := args.data / f"{name}.csv.gz").exists()}
    frames, addresses = (
        {n: pd.read_csv(p) for n, p in paths.items()},
        ps.datasets.state_of_the_union(),
    )
    frames["sotu"] = addresses.metadata.assign(text=list(addresses.texts))
    rows = {(k, n): run(f, LABELS[n], k, args) for k in args.topics for n, f in frames.items()}
    print((100 * pd.DataFrame(rows).T).round(1).to_string())


if __name__ == "__main__":
    main()
