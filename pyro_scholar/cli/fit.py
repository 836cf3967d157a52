"""Fit a topic model to a file of documents.

Prints the topics, and writes DIR/model, DIR/topics.csv, DIR/documents.csv (one
row for each input row), DIR/history.csv, the words of any covariates, and
DIR/report.html, which quotes documents.

  pyro-scholar fit speeches.csv -k 20 -o results
  pyro-scholar fit speeches.csv --prevalence 'party + s(year)' -o results
  pyro-scholar fit reviews.xlsx --text review --label stars:ordinal -o results
"""

from argparse import ArgumentParser, Namespace

from pyro_scholar.cli import inputs, outputs, settings, values
from pyro_scholar.errors import InputError, warn


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s FILE -o DIR [options]"
    outputs.add_output(parser, "DIR", "the folder for the results")
    add = parser.add_argument
    add("--resume", action="store_true", help="go on with a fit that was stopped")
    add("-k", "--n-topics", metavar="K", type=int, help="the number of topics (default: 20)")
    add("--seed", dest="random_state", metavar="N", type=int, help="the random seed (default: 0)")
    inputs.add_cluster(parser, "for the intervals of the report")
    inputs.add_scale(parser)
    inputs.add_ranking(parser)
    inputs.add_file(parser)
    settings.add_settings(parser)


def run(args: Namespace) -> int:
    checkpoint = args.output / "checkpoint.safetensors"
    outputs.check_folder(args)
    if checkpoint.exists() and not (args.resume or args.overwrite):
        raise InputError(
            f"{str(args.output)!r} holds a fit that was stopped. Add --resume to go on with it, "
            "or --overwrite to start again."
        )
    if args.resume and not checkpoint.exists():
        warn(f"{str(args.output)!r} holds no checkpoint, so the fit starts from the beginning.")
    corpus = inputs.read(args)
    inputs.check_columns(corpus, args.cluster)
    fit = settings.estimator(args, corpus)
    fit.set_params(**values.given(args, ["n_topics", "random_state"]))
    if not args.resume:
        checkpoint.unlink(missing_ok=True)
    try:
        outputs.fit_and_write(fit, corpus, args, checkpoint)
    except KeyboardInterrupt:
        if checkpoint.exists():
            raise KeyboardInterrupt("To go on, run the same command with --resume.") from None
        raise
    return outputs.write_report(fit, args, cluster=args.cluster)
