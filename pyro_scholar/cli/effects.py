"""Estimate how topic shares differ with metadata.

Prints a row for each topic and comparison, with an interval and a p-value that
is adjusted across topics. An estimate of 0.02 is two percentage points.

  pyro-scholar effects results/model speeches.csv --formula party --cluster speaker
  pyro-scholar effects results/model speeches.csv --formula 's(year)' --curve year
"""

from argparse import ArgumentParser, Namespace

import pyro_scholar as ps
from pyro_scholar.cli import inputs, outputs, values
from pyro_scholar.errors import InputError


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s DIR/model FILE --formula F [options]"
    add, instead = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("--formula", metavar="F", required=True, help="such as 'party + s(year)', in single quotes")
    inputs.add_cluster(parser)
    inputs.add_weights(parser)
    add("--level", metavar="P", type=float, help="the coverage of the intervals (default: 0.95)")
    instead("--contrast", nargs=3, metavar=("COL", "A", "B"), help="the share at A minus that at B")
    instead("--curve", metavar="COL", help="expected shares along a column")
    add("--by", metavar="COL", help="with --curve: one curve for each level of this column")
    outputs.add_output(parser, "OUT", "a .csv or .tex file to write instead", optional=True)
    inputs.add_model_and_file(parser)


def run(args: Namespace) -> None:
    if args.by and not args.curve:
        raise InputError("--by needs --curve.")
    if args.output:
        outputs.check_file(args, ".csv", ".tex")
    fit = inputs.load(args)
    options = values.given(args, ["cluster", "weights", "level"])
    result = fit.effects(args.formula, inputs.read_for(fit, args.file, args), **options)
    table = result.table
    if args.contrast:
        table = result.contrast(*args.contrast)
    elif args.curve:
        table = result.curve(args.curve, args.by)
    if table.empty:
        raise InputError("A spline has no rows in the table. Add --curve or --contrast.")
    if not args.output:
        outputs.show(table)
        return
    (ps.to_csv if args.output.suffix.lower() == ".csv" else ps.to_latex)(table, args.output)
    outputs.announce(f"Wrote {len(table):,} rows to {args.output}.", args)
