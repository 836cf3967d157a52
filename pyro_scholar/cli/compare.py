"""Rank saved models by how well they predict held-out documents.

Prints each model's log score, how far it falls below the best, and the standard
error of that difference. No model may have been trained on FILE. With -o, it
also writes DIR/comparison.csv and DIR/comparison.png.

  pyro-scholar compare poisson/model hurdle/model test.csv --target replies
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

import pyro_scholar as ps
from pyro_scholar.cli import inputs, outputs, values
from pyro_scholar.errors import InputError

_RESULTS = ("comparison.csv", "comparison.png")
_OWN_CODE = {
    "model": "FILE.py",
    "guide": "FILE.py",
    "family": "LABEL=FILE.py:CLASS",
    "tokenizer": "FILE.py:FUNCTION",
}


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s DIR/model DIR/model [DIR/model ...] FILE [options]"
    add = parser.add_argument
    add("folders", metavar="DIR/model", type=values.path, nargs="+", help="two or more models")
    add("--target", metavar="COL", help="the label to predict (default: the words)")
    add("--draws", metavar="N", type=int, help="for the words of each document (default: 500)")
    inputs.add_cluster(parser, "for the standard errors")
    outputs.add_output(parser, "DIR", "a folder for the table and the figure", optional=True)
    inputs.add_file(parser, text_default="the one that was fitted")
    inputs.add_scoring(parser)
    own_code = parser.add_argument_group(
        "your own code", "A saved model never runs stored code, so name any that each fit used."
    )
    for name, form in _OWN_CODE.items():
        own_code.add_argument(
            f"--{name}",
            nargs=2,
            metavar=("DIR/model", form),
            action="append",
            default=[],
            help=f"that fit's {name} (repeatable)",
        )


def run(args: Namespace) -> None:
    _check_folders(args)
    paths = [args.output / name for name in _RESULTS] if args.output else []
    outputs.check_files(paths, args)
    from pyro_scholar.core.files import replacing, superseding

    fits = {str(folder): _load(folder, args) for folder in args.folders}
    corpus = inputs.read_for(fits[str(args.folders[0])], args.file, args)
    table = ps.compare(fits, corpus, **values.given(args, ["target", "cluster", "draws"]))
    print(table.reset_index().to_string(index=False, float_format="{:.1f}".format))
    outputs.tell(table.attrs["notes"], args)
    if not paths:
        return
    with superseding(paths):  # so that a fault cannot leave the results of two commands
        ps.to_csv(table, paths[0])
        with replacing(paths[1]) as file:
            ps.plots.compare(table).savefig(file, format="png", dpi=150)
    outputs.announce(f"Wrote {' and '.join(_RESULTS)} in {args.output}.", args)


def _check_folders(args: Namespace) -> None:
    folders = {folder.resolve() for folder in args.folders}
    if len(folders) < max(2, len(args.folders)):
        raise InputError("Name two or more saved models, each once, and then the held-out file.")
    for name in _OWN_CODE:
        for folder, _ in getattr(args, name):
            if values.path(folder).resolve() not in folders:
                raise InputError(f"--{name} names {folder!r}, which is not among the models.")


def _load(folder: Path, args: Namespace) -> ps.Scholar:
    """Open one model as the other commands do, with the code that the flags give for it."""
    own: dict[str, Any] = {"folder": folder, "names": None}
    for name in _OWN_CODE:
        pairs = getattr(args, name)
        named = [code for place, code in pairs if values.path(place).resolve() == folder.resolve()]
        if name == "family":
            own[name] = [text.partition("=")[::2] for text in named]
        else:
            own[name] = named[-1] if named else None
    try:
        return inputs.load(Namespace(**vars(args) | own))
    except InputError as error:
        if not any(getattr(part, "name", None) in _OWN_CODE for part in error.parts):
            raise
        advice = f" In this command, put {str(folder)!r} after that flag, and then the code."
        raise InputError(error, advice) from None
