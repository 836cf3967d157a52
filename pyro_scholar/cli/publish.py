"""Write tables and figures for a paper.

Tables of topics, effects and wording come for LaTeX and for a word processor,
and figures as PDF and PNG. Each has its numbers in a CSV file of the same name.
methods.txt has a paragraph on how the model was fitted.

  pyro-scholar publish results/model speeches.csv --names names.csv --cluster speaker -o paper
"""

from argparse import ArgumentParser, Namespace

from pyro_scholar.cli import inputs, outputs
from pyro_scholar.cli.report import add_findings


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s DIR/model FILE -o DIR [options]"
    outputs.add_output(parser, "DIR", "the folder for the tables and figures")
    add_findings(parser)
    inputs.add_model_and_file(parser)


def run(args: Namespace) -> None:
    from pyro_scholar.report.paper import earlier_files

    outputs.keep_out_of_input(args)
    outputs.keep_inputs((args.output / name for name in earlier_files(args.output)), args)
    fit = inputs.load(args)
    corpus = inputs.read_for(fit, args.file, args)
    options = inputs.estimate_options(args, corpus, "ranking", "overwrite")
    fit.publish(args.output, corpus, args.formula, **options)
    outputs.announce(f"Wrote the files that {args.output / 'files.txt'} lists.", args)
