"""Simulate from a model and refit, to see whether its latents come back.

Fits FILE once, for realistic topics. Each run then draws the small latents from
their priors, simulates a corpus and refits it. Prints each latent's recovered
size and coverage, and writes DIR/recovery.csv and DIR/recovery.png.

  pyro-scholar recover speeches.csv -k 5 --model my_model.py -o recovery
"""

from argparse import ArgumentParser, Namespace

import pyro_scholar as ps
from pyro_scholar.cli import inputs, outputs, settings, values
from pyro_scholar.core.arguments import check_level, check_whole


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s FILE -o DIR [options]"
    outputs.add_output(parser, "DIR", "the folder for the table and the figure")
    add = parser.add_argument
    meaning = "the number of topics, or auto to have it chosen (default: 20)"
    add("-k", "--n-topics", metavar="K", type=values.n_topics, help=meaning)
    add("--seed", dest="random_state", metavar="N", type=int, help="the random seed (default: 0)")
    add("--runs", metavar="N", type=int, help="corpora to simulate and refit (default: 10)")
    add("--documents", metavar="N", type=int, help="in each corpus (default: those of FILE)")
    add("--length", metavar="N", type=int, help="tokens in a document (default: its own)")
    add("--level", metavar="SHARE", type=float, help="of the intervals (default: 0.95)")
    inputs.add_file(parser)
    settings.add_settings(parser)


def run(args: Namespace) -> None:
    table, picture = paths = [args.output / name for name in ("recovery.csv", "recovery.png")]
    outputs.check_files(paths, args)
    for name, value in values.given(args, ["runs", "documents", "length"]).items():
        check_whole(name, value, 1)  # now, and not once the first fit is done
    if args.level is not None:
        check_level(args.level)
    from pyro_scholar.core.files import replacing, superseding

    corpus = inputs.read(args)
    fit = settings.estimator(args, corpus).set_params(verbose=not args.quiet)
    fit.set_params(**values.given(args, ["n_topics", "random_state"])).fit(corpus)
    options = values.given(args, ["runs", "length", "level", "random_state"])
    result = fit.recover(n_documents=args.documents, **options)
    print(result)
    with superseding(paths):  # so that a fault cannot leave the results of two commands
        ps.to_csv(result.table, table)
        with replacing(picture) as file:
            ps.plots.recovery(result).savefig(file, format="png", dpi=150)
    outputs.announce(f"\nWrote {table.name} and {picture.name} in {args.output}.", args)
