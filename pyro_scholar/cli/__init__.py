"""The `pyro-scholar` command.

A command is a module with a docstring, which is its help, `configure(parser)` and `run(args)`.
It imports nothing heavy until it runs, so that `--help` answers at once.
"""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module

from pyro_scholar.cli import console, outputs
from pyro_scholar.core.version import __version__
from pyro_scholar.errors import InputError, TrainingError

COMMANDS = (
    *("demo", "fit", "apply", "update", "evaluate", "effects", "wording", "report", "publish"),
    *("tasks", "score", "compare", "search", "new", "recover", "legacy"),
)
EPILOG = (
    "Start with `pyro-scholar demo`. Each command has its own --help. Results go to standard "
    "output, and progress, notes and errors to standard error. --overwrite never replaces a file "
    "that the command reads. The exit status is 0 when all is done, 1 if only the report could not "
    "be written, 2 for a mistake that the message names, and 130 after Ctrl-C."
)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. Give 0, 1 for a lost report, 2 for a user's mistake, or 130 after Ctrl-C."""
    with console.forgiving_streams():
        args = make_parser().parse_args(argv)
        try:
            with console.plain_warnings(vars(args)), outputs.claim(args):
                return args.run(args) or 0
        except (InputError, TrainingError) as error:
            problem = console.with_flags(error, vars(args))
        except OSError as error:
            path = error.filename2 or error.filename
            problem = (error.strerror or str(error)) + (f": {str(path)!r}." if path else ".")
        except KeyboardInterrupt as interrupt:
            print(f"\nStopped. {interrupt}".rstrip(), file=sys.stderr)
            return 130
        print(f"Error: {problem}", file=sys.stderr)
        return 2


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pyro-scholar",
        description="Topic models for documents with metadata.",
        epilog=EPILOG,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in COMMANDS:
        module = import_module(f"{__name__}.{name}")
        command = commands.add_parser(
            name,
            help=(module.__doc__ or "").partition("\n")[0],
            description=module.__doc__,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,  # or a new flag would break scripts that abbreviate an old one
        )
        module.configure(command)
        command.set_defaults(run=module.run)
    return parser
