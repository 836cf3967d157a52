"""Fit a topic model to a file of documents.

Prints the topics, and writes DIR/model, DIR/topics.csv, DIR/documents.csv (one
row for each input row), DIR/history.csv, the words of any covariates, and
DIR/report.html, which quotes documents.

DIR/checkpoint.safetensors is written as it trains and on Ctrl-C. After a stop, the
same command with --resume ends with the same model as an unbroken run, or writes
only the files that are missing. Other data or settings are refused. With
--overwrite alone, training starts again.

  pyro-scholar fit speeches.csv -k 20 -o results
  pyro-scholar fit speeches.csv --prevalence 'party + s(year)' -o results
  pyro-scholar fit reviews.xlsx --text review --label stars:ordinal -o results
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

import pyro_scholar as ps
from pyro_scholar.cli import console, inputs, outputs, settings, values
from pyro_scholar.errors import InputError


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s FILE -o DIR [options]"
    outputs.add_output(parser, "DIR", "the folder for the results")
    add = parser.add_argument
    add("--resume", action="store_true", help="go on with a fit that was stopped")
    meaning = "the number of topics, or auto to have it chosen (default: 20)"
    add("-k", "--n-topics", metavar="K", type=values.n_topics, help=meaning)
    add("--seed", dest="random_state", metavar="N", type=int, help="the random seed (default: 0)")
    inputs.add_cluster(parser, "which the saved model remembers for its intervals")
    add("--weights", metavar="COL", help="the column of survey weights, which it remembers too")
    inputs.add_columns(parser)
    inputs.add_scale(parser)
    inputs.add_ranking(parser)
    inputs.add_file(parser)
    settings.add_settings(parser)


def run(args: Namespace) -> int:
    checkpoint = args.output / "checkpoint.safetensors"
    is_saved = args.resume and not args.overwrite and (args.output / "model/model.json").is_file()
    if not is_saved:
        outputs.check_folder(args)
    _check_checkpoint(checkpoint, args, is_saved)
    corpus = inputs.read_own_part(args, args.file)
    inputs.check_columns(corpus, args.cluster, args.weights, *args.columns or ())
    fit = settings.estimator(args, corpus)
    fit.set_params(**values.given(args, ["n_topics", "random_state", "cluster", "weights"]))
    if is_saved:
        return _finish(fit, corpus, args)
    if not args.resume and console.is_leader():
        checkpoint.unlink(missing_ok=True)
    try:
        outputs.fit_and_write(fit, corpus, args, checkpoint)
        return outputs.write_report(fit, args, columns=args.columns or ())
    except KeyboardInterrupt:
        if checkpoint.exists() or (args.output / "model/model.json").exists():
            raise KeyboardInterrupt("To go on, run the same command with --resume.") from None
        raise


def _check_checkpoint(checkpoint: Path, args: Namespace, is_saved: bool) -> None:
    from pyro_scholar.inference.checkpoint import is_checkpoint

    if not checkpoint.exists():
        if args.resume and not is_saved:
            outputs.announce(f"{args.output} holds no checkpoint, so the fit starts anew.", args)
    elif not is_checkpoint(checkpoint):
        raise InputError(
            f"{str(checkpoint)!r} is in the way, and is not a checkpoint of pyro-scholar's, or is "
            "damaged. Move it, or choose another -o."
        )
    elif not (args.resume or args.overwrite):
        raise InputError(
            f"{str(args.output)!r} holds a fit that was stopped. Add --resume to go on with it, "
            "or --overwrite to start again."
        )


def _finish(fit: ps.Scholar, corpus: ps.Corpus, args: Namespace) -> int:
    """Write what a run that was stopped after saving its model had not reached."""
    fit.set_params(verbose=False)
    state = fit.prepare(corpus)._recall(args.output / "model")
    if state is None:
        raise InputError(
            f"{str(args.output)!r} holds a finished model of other data or settings. For its "
            "report, use `pyro-scholar report`. To replace it with this fit, add --overwrite."
        )
    fit.state_ = state
    outputs.tell_account(fit.account_, args)
    outputs.announce(f"The model in {args.output / 'model'} is finished already.", args)
    outputs.write_tables(fit, args)
    return outputs.write_report(fit, args, columns=args.columns or ())
