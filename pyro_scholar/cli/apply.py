"""Give the topics and predictions of new documents.

Writes one row for each input row, in order: id, status, topic_0, ..., and then
any predictions. The file needs the covariates that the model was fitted with.

  pyro-scholar apply results/model new.csv -o scores.csv
"""

import warnings
from argparse import ArgumentParser, Namespace
from typing import Any

from pyro_scholar.cli import inputs, outputs
from pyro_scholar.errors import ScholarWarning, warn


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s DIR/model FILE -o OUT.csv [options]"
    outputs.add_output(parser, "OUT.csv", "the table to write")
    inputs.add_scale(parser, "theta, unmerged")
    inputs.add_model_and_file(parser)


def run(args: Namespace) -> None:
    outputs.check_file(args, ".csv")
    fit = inputs.load(args)
    corpus = inputs.read_for(fit, args.file, args, in_parts=True)
    outputs.write_documents(lambda: _score(fit, corpus, args.scale), corpus, args.output)
    outputs.announce(f"Wrote {sum(corpus.team.gather(len(corpus))):,} rows to {args.output}.", args)


def _score(fit: Any, corpus: Any, scale: str | None) -> Any:
    table = fit.documents(corpus)
    if scale:
        with warnings.catch_warnings(action="ignore", category=ScholarWarning):  # given above
            shares = fit.shares(corpus[is_ok := (table["status"] == "ok").to_numpy()], scale)
        shares = shares.set_axis(table.index[is_ok]).reindex(table.index)
        table = table.iloc[:, :2].join([shares, table.iloc[:, 2 + len(fit.topic_names_) :]])
    if unscored := (table["status"] != "ok").sum():
        warn(f"{unscored:,} of {len(table):,} rows have no results. Their status says why.")
    return table
