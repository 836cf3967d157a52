"""Write the report of a saved model: one HTML file that needs no network.

With FILE it has documents, effects, trends and wording, and it quotes the
documents. Without FILE it has words, labels, loss and methods.

  pyro-scholar report results/model speeches.csv --cluster speaker -o report.html
  pyro-scholar report results/model speeches.csv --names names.csv -o named.html
"""

from argparse import ArgumentParser, Namespace

from pyro_scholar.cli import inputs, outputs, values
from pyro_scholar.errors import InputError


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s DIR/model [FILE] -o OUT.html [options]"
    outputs.add_output(parser, "OUT.html", "the page to write")
    parser.add_argument("--title", metavar="TEXT", help="the page's heading")
    inputs.add_columns(parser)
    add_findings(parser)
    inputs.add_model_and_file(parser, optional=True)


def add_findings(parser: ArgumentParser) -> None:
    meaning = "the effects to estimate (default: from the prevalence)"
    parser.add_argument("--formula", metavar="F", help=meaning)
    inputs.add_cluster(parser)
    inputs.add_weights(parser)
    inputs.add_coded(parser)
    inputs.add_scale(parser)
    inputs.add_ranking(parser)


def run(args: Namespace) -> None:
    outputs.check_file(args, ".html", ".htm")
    if not args.file and (args.formula or args.cluster or args.weights):
        raise InputError("--formula, --cluster and --weights need documents. Name their FILE.")
    fit, corpus = inputs.load(args), None
    options = values.given(args, ["title", "scale", "ranking", "coded", "probability", "columns"])
    if args.file:
        corpus = inputs.read_for(fit, args.file, args)
        options |= inputs.estimate_options(args, corpus)
    fit.report(args.output, corpus, args.formula, **options)
    outputs.announce(f"Wrote {args.output}.", args)
