"""Estimate how topic shares differ with metadata.

Prints a row for each topic and comparison, with an interval and a p-value that
is adjusted across topics. An estimate of 0.02 is two percentage points.

  pyro-scholar effects results/model speeches.csv --formula party --cluster speaker
  pyro-scholar effects results/model speeches.csv --formula 's(year)' --curve year
"""

import sys
from argparse import ArgumentParser, Namespace

from pyro_scholar.cli import inputs, outputs, values
from pyro_scholar.errors import InputError

NEEDS = {"by": "curve", "at": "contrast", "along": "contrast", "probability": "coded"}


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s DIR/model FILE --formula F [options]"
    add, instead = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("--formula", metavar="F", help="such as 'party + s(year)', in single quotes")
    inputs.add_cluster(parser)
    inputs.add_weights(parser)
    inputs.add_scale(parser)
    add("--level", metavar="P", type=float, help="the coverage of the intervals (default: 0.95)")
    inputs.add_coded(parser)
    instead(
        "--contrast",
        nargs=3,
        metavar=("COL", "A", "B"),
        action="append",
        help="the share at A minus that at B (repeat it to move several columns at once)",
    )
    add(
        "--at",
        metavar="COL=VALUE",
        type=values.pair,
        action="append",
        help="with --contrast: hold a column (repeatable)",
    )
    add("--along", metavar="COL", help="with --contrast: the difference along this column")
    instead("--curve", metavar="COL", help="expected shares along a column")
    add("--by", metavar="COL", help="with --curve: one curve for each level of this column")
    instead("--test", action="store_true", help="a joint test of each term")
    instead("--outcome", metavar="COL", help="regress this on the topics, net of any --formula")
    outputs.add_output(parser, "OUT", "a .csv, .tex or .docx file to write instead", optional=True)
    inputs.add_model_and_file(parser)


def run(args: Namespace) -> None:
    if not (args.formula or args.outcome):
        raise InputError("Give --formula, or --outcome.")
    for flag, needed in NEEDS.items():
        if getattr(args, flag) and not getattr(args, needed):
            raise InputError(f"--{flag} needs --{needed}.")
    if args.outcome and args.coded:
        raise InputError("Give --outcome or --coded, not both.")
    if args.output:
        outputs.check_file(args, *outputs.TABLE_FORMS)
    fit = inputs.load(args)
    corpus = inputs.read_for(fit, args.file, args)
    options = inputs.estimate_options(args, corpus, "level")
    if args.outcome:
        table = fit.outcome_effects(args.outcome, args.formula, corpus, **options)
    else:
        result = fit.effects(args.formula, corpus, **options)
        table = result.test() if args.test else result.table
    if args.contrast:
        columns, a, b = zip(*args.contrast, strict=True)
        table = result.contrast(columns, a, b, dict(args.at or ()), args.along)
    elif args.curve:
        table = result.curve(args.curve, args.by)
    if table.empty:
        raise InputError("A spline has no rows in the table. Add --curve or --contrast, or --test.")
    print(f"Scale: {table.attrs['scale']}.", file=sys.stderr)
    outputs.give_table(table, args)
