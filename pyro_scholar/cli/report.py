"""Write the report of a saved model: one HTML file that needs no network.

With FILE it has documents, effects, trends and wording, and it quotes the
documents. Without FILE it has words, labels, loss and methods.

  pyro-scholar report results/model speeches.csv --cluster speaker -o report.html
"""

from argparse import ArgumentParser, Namespace

from pyro_scholar.cli import inputs, outputs, values
from pyro_scholar.errors import InputError


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s DIR/model [FILE] -o OUT.html [options]"
    outputs.add_output(parser, "OUT.html", "the page to write")
    add = parser.add_argument
    add("--formula", metavar="F", help="the effects to estimate (default: from the prevalence)")
    inputs.add_cluster(parser)
    inputs.add_weights(parser)
    add("--title", metavar="TEXT", help="the page's heading")
    inputs.add_scale(parser)
    inputs.add_ranking(parser)
    inputs.add_model_and_file(parser, optional=True)


def run(args: Namespace) -> None:
    outputs.check_file(args, ".html", ".htm")
    if not args.file and (args.formula or args.cluster or args.weights):
        raise InputError("--formula, --cluster and --weights need documents. Name their FILE.")
    fit, corpus = inputs.load(args), None
    if args.file:
        corpus = inputs.read_for(fit, args.file, args)
        inputs.check_columns(corpus, args.cluster, args.weights)
    options = values.given(args, ["cluster", "weights", "title", "scale", "ranking"])
    fit.report(args.output, corpus, args.formula, **options)
    outputs.announce(f"Wrote {args.output}.", args)
