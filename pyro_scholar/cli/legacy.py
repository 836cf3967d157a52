"""Run the authors' scripts: preprocess, run and npmi."""

from argparse import REMAINDER, ArgumentParser, Namespace


def configure(parser: ArgumentParser) -> None:
    parser.prefix_chars = "\0"  # so that every flag is passed on, --help included
    parser.add_argument("words", nargs=REMAINDER)


def run(args: Namespace) -> int:
    from pyro_scholar.cli.scripts import main

    return main(args.words)
