"""The files of run_scholar.py, and its summary on the console."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from pyro_scholar.analysis.fitted import global_sites, to_score
from pyro_scholar.analysis.likelihood import elbo, to_perplexity
from pyro_scholar.analysis.scoring import DRAWS
from pyro_scholar.analysis.topics.words import top_indices
from pyro_scholar.cli.scripts.coding import Coding
from pyro_scholar.cli.scripts.splits import Split
from pyro_scholar.cli.scripts.writing import write_arrays, write_json, write_lines
from pyro_scholar.errors import listing
from pyro_scholar.estimator import Scholar

ZERO = 1e-5  # A weight nearer to 0 than this counts as none.
_ONCE = "beta bg beta_c beta_ci prior_w topics_to_labels"
_EACH_SPLIT = ("theta.{}.npz", "pred_probs.{}.npz", "perplexity.{}.txt", "accuracy.{}.txt")


def all_files(folder: Path) -> list[Path]:
    """Those that any run may have written."""
    names = ["vocab.json", "topics.txt", "maw.txt", "sparsity.txt"]
    names += [f"{name}.npz" for name in _ONCE.split()]
    names += [form.format(split) for form in _EACH_SPLIT for split in ("train", "dev", "test")]
    return [folder / name for name in names]


def write_weights(
    fit: Scholar, folder: Path, codings: dict[str, Coding], names: dict[str, list[str]]
) -> None:
    words, beta, background = np.array(fit.vocabulary_), fit.components_, fit.background_
    write_arrays(folder / "beta.npz", beta=np.asfortranarray(beta))
    write_arrays(folder / "bg.npz", bg=background)
    write_json(folder / "vocab.json", fit.vocabulary_)
    tops = (top[row[top] > ZERO] for row, top in zip(beta, top_indices(beta, 100), strict=True))
    write_lines(folder / "topics.txt", (" ".join(words[top]) for top in tops))
    write_lines(folder / "maw.txt", [f"{np.abs(beta).mean():.4f}"])
    write_lines(folder / "sparsity.txt", [f"{_sparsity(beta):.4f}"])
    if background.any():
        print("Background:", *words[top_indices(background, 10)])
    _print_words("Topics", map(str, range(len(beta))), beta, words)

    if "content" in codings:
        weights = np.asfortranarray(_in_own_units(fit, "content", codings))
        write_arrays(folder / "beta_c.npz", beta=weights, names=names["content"])
        _print_words("Covariate deviations", names["content"], weights, words)
    if "interactions" in codings:
        weights = _in_own_units(fit, "interactions", codings).swapaxes(0, 1).reshape(-1, len(words))
        pairs = [f"{topic}:{name}" for topic in range(len(beta)) for name in names["content"]]
        write_arrays(folder / "beta_ci.npz", beta=np.asfortranarray(weights), names=pairs)
        _print_words("Interactions", pairs, weights, words)
    if "prevalence" in codings:
        weights = _in_own_units(fit, "prevalence", codings)
        write_arrays(folder / "prior_w.npz", weights=weights, names=names["prevalence"])
        _print_table("Prior weights, by topic", pd.DataFrame(weights, names["prevalence"]))


def write_documents(fit: Scholar, folder: Path, name: str, split: Split) -> None:
    ids = np.array(split.ids)
    ids = ids.astype(str) if ids.dtype == object else ids  # objects would need pickle
    theta = fit.transform(split.corpus).to_numpy(np.float32)
    write_arrays(folder / f"theta.{name}.npz", theta=np.ascontiguousarray(theta), ids=ids)
    if name != "train":
        data = to_score(fit, split.corpus).data
        perplexity = to_perplexity(elbo(fit, data, DRAWS).sum(), data.matrix.sum())
        write_lines(folder / f"perplexity.{name}.txt", [str(perplexity)])
        print(f"{name.title()} perplexity = {perplexity:.4f}")


def write_labels(fit: Scholar, folder: Path, label: str, splits: dict[str, Split]) -> None:
    classes, learned = splits["train"].tables[label].columns, fit.schema_.outcomes[label].levels
    if len(absent := classes.difference(learned)):
        note = f"The classes {listing(absent)} were not learned in training, so get probability 0."
        print(note, file=sys.stderr)

    def for_all_classes(probabilities: np.ndarray) -> np.ndarray:
        result = np.zeros((len(probabilities), len(classes)), np.float32)
        result[:, classes.get_indexer(learned)] = probabilities
        return result

    for name, split in splits.items():
        probabilities = for_all_classes(fit.predict_proba(split.corpus).to_numpy())
        write_arrays(folder / f"pred_probs.{name}.npz", pred_probs=probabilities)
        truth = split.tables[label].to_numpy()
        if not (known := truth.any(axis=1)).all():
            print(
                f"{(~known).sum():,} of {len(known):,} {name} documents have a row of zeros for "
                f"{label!r}. They count as unlabelled, and have no part in the accuracy."
            )
        if known.any():
            accuracy = float((probabilities.argmax(axis=1) == truth.argmax(axis=1))[known].mean())
            write_lines(folder / f"accuracy.{name}.txt", [str(accuracy)])
            print(f"{name.title()} accuracy = {accuracy:.4f}")

    schema, (classifier,) = fit.schema_, fit.model_.labels.labels
    no_covariates = schema.blank(sparse.csr_matrix((schema.n_topics, schema.n_words))).batch()
    with torch.no_grad():
        pure = classifier.distribution(torch.eye(schema.n_topics), no_covariates).probs
    probabilities = for_all_classes(pure.numpy())
    write_arrays(folder / "topics_to_labels.npz", probs=probabilities, label=list(classes))
    if len(classes) < 7:
        _print_table("Label probabilities, by topic", pd.DataFrame(probabilities, None, classes))


def _in_own_units(fit: Scholar, role: str, codings: dict[str, Coding]) -> np.ndarray:
    """A role's weights, with a row for each column, for one unit more of that column."""
    sites, coding = global_sites(fit)[0], codings[role]
    weights = np.concatenate([sites[f"{role}.{t.name}"]["value"].detach() for t in coding.terms])
    return np.ascontiguousarray((weights.T / np.concatenate(coding.scales)).T, np.float32)


def _sparsity(weights: np.ndarray) -> float:
    return float((np.abs(weights) < ZERO).mean())


def _print_words(title: str, names: Iterable[str], weights: np.ndarray, words: np.ndarray) -> None:
    print(f"{title}:")
    for name, row in zip(names, weights, strict=True):
        top, bottom = (
            " ".join(words[column] for column in top_indices(side, 8) if side[column] > 0)
            for side in (row, -row)
        )
        print(f"{name}: {top}  / {bottom} ; sparsity={_sparsity(row):.4f}")


def _print_table(title: str, table: pd.DataFrame) -> None:
    print(f"{title}:", table.to_string(float_format="{:.4g}".format), sep="\n")
