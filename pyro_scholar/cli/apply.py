"""Give the topics and predictions of new documents.

Writes one row for each input row, in order: id, status, each topic's share, and
then any predictions. To predict, the file needs the model's covariates.

  pyro-scholar apply results/model new.csv -o scores.csv
"""

from argparse import ArgumentParser, Namespace
from typing import Any

from pyro_scholar.cli import inputs, outputs
from pyro_scholar.errors import warn


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s DIR/model FILE -o OUT.csv [options]"
    outputs.add_output(parser, "OUT.csv", "the table to write")
    inputs.add_scale(parser)
    inputs.add_model_and_file(parser)


def run(args: Namespace) -> None:
    outputs.check_file(args, ".csv")
    fit = inputs.load(args)
    corpus = inputs.read_for(fit, args.file, args, in_parts=True)
    outputs.write_documents(lambda: _score(fit, corpus, args.scale), corpus, args.output)
    outputs.announce(f"Wrote {sum(corpus.team.gather(len(corpus))):,} rows to {args.output}.", args)


def _score(fit: Any, corpus: Any, scale: str | None) -> Any:
    table = fit.documents(corpus, scale)
    if unscored := (table["status"] != "ok").sum():
        warn(f"{unscored:,} of {len(table):,} rows have no results. Their status says why.")
    return table
