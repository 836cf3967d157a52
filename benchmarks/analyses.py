"""The paper's three exploratory analyses, and how far runs of a search differ.

python benchmarks/analyses.py DATA_FOLDER [--only NAME ...] [--images docs/images]

The folder holds poliblog.csv.gz. Figures are saved, and numbers printed.
"""

import argparse
import io
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from scipy.spatial.distance import cdist

import pyro_scholar as ps


def save(figure: Figure, path: Path) -> None:
    figure.savefig(picture := io.BytesIO(), format="png", dpi=110)
    Image.open(picture).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE).save(path)


def label(data: Path, images: Path) -> None:
    train, test = ps.Corpus.read(data / "poliblog.csv.gz").split(0.2, stratify="rating")
    fit = ps.Scholar(12, labels="rating", verbose=False).fit(train)
    save(ps.plots.topic_labels(fit, test, level="Liberal"), images / "topic_labels.png")
    print(fit.evaluate(test), test.metadata["rating"].value_counts(normalize=True), sep="\n")
    print(fit.effects("rating", test, cluster="blog").table.round(3).to_string())


def wording(data: Path, images: Path) -> None:
    corpus = ps.Corpus.read(data / "poliblog.csv.gz")
    fit = ps.Scholar(8, content="rating", interactions="rating", verbose=False).fit(corpus)
    save(ps.plots.topic_wording(fit, "Conservative", "Liberal"), images / "topic_wording.png")
    print(fit.covariate_words().groupby("level")["word"].agg(" ".join).to_dict())


def years(data: Path, images: Path) -> None:
    corpus = ps.datasets.state_of_the_union()
    fit = ps.Scholar(20, content="embed(year, 2)", verbose=False).fit(corpus)
    save(ps.plots.embeddings(fit), images / "embeddings.png")
    points = fit.covariate_embeddings().pivot(index="level", columns="dimension", values="value")
    year = points.index.astype(int).to_numpy()
    nearest = np.argsort(cdist(points, points), axis=1)[:, 1]
    gaps = np.abs(year[:, None] - year)
    print(
        f"{len(year)} years. The nearest on the map is a median of "
        f"{np.median(np.abs(year - year[nearest]))} years away, and any other "
        f"{np.median(gaps[gaps > 0])}."
    )


def search(data: Path, images: Path) -> None:
    corpus = ps.Corpus.read(data / "poliblog.csv.gz")
    for resample in (1, 0.5):
        result = ps.search(ps.Scholar(20, verbose=False), corpus, resample=resample)
        found, pairs = result.topics(), result.matches().query("run > 0")
        print(
            f"resample={resample}: median similarity {pairs['similarity'].median():.2f}, "
            f"{(found['found'] == found['of']).sum()} of 20 topics found in all other runs."
        )
        print(result, found.round(2).to_string(), sep="\n")


if __name__ == "__main__":
    analyses = {each.__name__: each for each in (label, wording, years, search)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA_FOLDER", help="see benchmarks/README.md")
    parser.add_argument("--only", nargs="+", choices=analyses, default=analyses)
    parser.add_argument("--images", type=Path, default=Path(__file__).parents[1] / "docs/images")
    args = parser.parse_args()
    for name in args.only:
        analyses[name](args.data, args.images)
