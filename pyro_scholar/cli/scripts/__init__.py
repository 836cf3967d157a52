"""The commands of the SCHOLAR authors' scripts, with their flags and files. See docs/legacy.md."""

from collections.abc import Sequence
from importlib import import_module

from pyro_scholar.cli.scripts.flags import parser

__all__ = ["main"]


def main(argv: Sequence[str]) -> int:
    """Run `preprocess`, `run` or `npmi`. A user's mistake raises `InputError`."""
    args = parser().parse_args(argv)
    # Imported only now, so that --help answers at once and preprocess never waits for torch.
    import_module(f"{__name__}.{args.command}").main(args)
    return 0
