"""run_scholar.py: fit a processed folder, and write the scripts' files beside a saved model."""

from __future__ import annotations

import secrets
import sys
from argparse import Namespace
from pathlib import Path

from pyro_scholar.cli.scripts import results
from pyro_scholar.cli.scripts.coding import Coding, Columns, column_names, keep_columns, merge
from pyro_scholar.cli.scripts.splits import Split, hold_out, is_category, read_split
from pyro_scholar.cli.scripts.training import train
from pyro_scholar.core.files import check_writable, superseding
from pyro_scholar.errors import InputError, warn
from pyro_scholar.estimator import load


def main(args: Namespace) -> None:
    folder: Path = args.output
    _check_folder(folder)
    if args.labels in (*args.prior_covars, *args.topic_covars):
        raise InputError(f"{args.labels!r} would predict itself. Make it a label or a covariate.")
    # Runs that hold out one fold each must cut the same folds, with a seed or without.
    fold_seed = args.seed or 0
    if args.seed is None:
        args.seed = secrets.randbelow(2**31)
    whole = read_split(args, args.train_prefix)
    splits = {"train": whole}
    if args.dev_folds:
        splits["train"], splits["dev"] = hold_out(whole, args.dev_folds, args.dev_fold, fold_seed)
    if args.test_prefix:
        splits["test"] = read_split(args, args.test_prefix, whole)

    columns = _columns(args, whole)
    _settle_flags(args, columns)
    codings = {role: Coding.fit(kept, splits["train"]) for role, kept in columns.items()}
    names = {role: column_names(columns.get(role, {})) for role in ("prevalence", "content")}
    if "test" in splits:
        print(f"Test: {splits['test'].corpus.account}", file=sys.stderr)
    print("Settings:", ", ".join(f"{k}={v}" for k, v in vars(args).items() if k != "command"))
    trained = train(args, splits["train"], codings, _policies(columns, splits))
    with superseding(results.all_files(folder)):
        trained.save(folder / "model")
    # Every file is read off the saved model, so that the two cannot disagree.
    fit = load(folder / "model")
    vectors = fit.schema_.word_vectors
    if args.emb_dim and vectors is not None and args.emb_dim != vectors.shape[1]:
        warn(f"--emb-dim had no effect: the word vectors set the width, {vectors.shape[1]}.")
    results.write_weights(fit, folder, codings, names)
    for name, split in splits.items():
        results.write_documents(fit, folder, name, split)
    if args.labels:
        results.write_labels(fit, folder, args.labels, splits)
    print(f"Wrote {folder}. `pyro-scholar apply {folder / 'model'}` scores new documents.")


def _check_folder(folder: Path) -> None:
    check_writable(folder)
    check_writable(folder / "model")
    is_ours = (folder / "beta.npz").exists()
    if not is_ours and (folder / "documents.csv").exists() and (folder / "model").exists():
        raise InputError(
            f"{str(folder)!r} holds a result of `pyro-scholar fit`. Choose another -o."
        )


def _columns(args: Namespace, split: Split) -> dict[str, Columns]:
    """The columns of each of the estimator's formulas that has any."""
    prior, topic = (
        keep_columns(split, names, least, f"--min-{role}-covar-count")
        for role, names, least in (
            ("prior", args.prior_covars, args.min_prior_covar_count),
            ("topic", args.topic_covars, args.min_topic_covar_count),
        )
    )
    columns = {
        "prevalence": prior,
        "content": topic,
        "interactions": topic if args.interactions else {},
        "label_covariates": merge(prior, topic) if args.covars_predict and args.labels else {},
    }
    return {role: kept for role, kept in columns.items() if kept}


def _settle_flags(args: Namespace, columns: dict[str, Columns]) -> None:
    """Say which flags can have no effect, and apply -r."""
    topic, prior = "--topic-covars", "--prior-covars"
    needs = [
        ("interactions", "content" in columns, topic),
        ("l1_topic_covars", "content" in columns, topic),
        ("l1_interactions", "interactions" in columns, f"--interactions and {topic}"),
        ("l2_prior_covars", "prevalence" in columns, prior),
        ("covars_predict", "label_covariates" in columns, f"--labels, and {prior} or {topic}"),
        ("min_prior_covar_count", args.prior_covars, prior),
        ("min_topic_covar_count", args.topic_covars, topic),
        ("dev_fold", args.dev_folds, "--dev-folds"),
    ]
    for name, met, need in needs:
        if getattr(args, name) and not met:
            warn(f"--{name.replace('_', '-')} has no effect without {need}.")
    if args.regularize:
        if {args.l1_topics, args.l1_topic_covars, args.l1_interactions} - {0, 1}:
            warn("-r sets every --l1 strength to 1, so the given strengths have no effect.")
        args.l1_topics = args.l1_topic_covars = args.l1_interactions = 1.0


def _policies(columns: dict[str, Columns], splits: dict[str, Split]) -> dict[str, str]:
    """Relax the library's checks of new documents only as far as these documents need."""
    train, policies = splits["train"], {}
    for files in columns.values():
        for name in (name for name in files if is_category(train, name)):
            if len(files[name]) < train.tables[name].shape[1]:
                policies["unseen_levels"] = "average"
            if any(split.corpus.metadata[name].isna().any() for split in splits.values()):
                policies["missing_covariates"] = "fill"
    return policies
