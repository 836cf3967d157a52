"""Give the topics and predictions of new documents.

Writes one row for each input row, in order: id, status, topic_0, ..., and then
any predictions. The file needs the covariates that the model was fitted with.

  pyro-scholar apply results/model new.csv -o scores.csv
"""

from argparse import ArgumentParser, Namespace

from pyro_scholar.cli import inputs, outputs
from pyro_scholar.errors import warn


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s DIR/model FILE -o OUT.csv [options]"
    outputs.add_output(parser, "OUT.csv", "the table to write")
    inputs.add_model_and_file(parser)


def run(args: Namespace) -> None:
    outputs.check_file(args, ".csv")
    from pyro_scholar.report.export import to_csv

    fit = inputs.load(args)
    table = fit.documents(inputs.read_for(fit, args.file, args))
    to_csv(table, args.output)
    if unscored := (table["status"] != "ok").sum():
        warn(f"{unscored:,} of {len(table):,} rows have no results. Their status says why.")
    outputs.announce(f"Wrote {len(table):,} rows to {args.output}.", args)
