"""The flags that read documents, and those that open a saved model."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path
from typing import Any

import pyro_scholar as ps
from pyro_scholar.cli import console, outputs, values
from pyro_scholar.errors import InputError

_FILE_OPTIONS = ("text", "id", "sep", "encoding", "sheet", "header", "decimal", "missing")


def add_file(parser: ArgumentParser, text_default: str = "text", optional: bool = False) -> None:
    parser.add_argument(
        "file",
        nargs="?" if optional else None,
        metavar="FILE",
        type=values.path,
        help="CSV, JSON, Parquet, Excel, ODS, Stata or SPSS, zipped or not, or a folder",
    )
    add = parser.add_argument_group("reading the file").add_argument
    add("--text", metavar="COL", help=f"the column of texts (default: {text_default})")
    add("--id", metavar="COL", help="the column of ids (with none, rows are numbered from 0)")
    add("--sep", metavar="CHAR", help="the separator, such as ';' or tab")
    add("--encoding", metavar="NAME", help="such as cp1252 (default: UTF-8, or UTF-16 by its mark)")
    add("--sheet", metavar="NAME", help="a workbook's sheet, by name or by position from 0")
    add(
        "--header", metavar="LINE", type=int, help="the header's line, or 0 for one document a line"
    )
    add("--decimal", metavar="MARK", help="',' if numbers have decimal commas, '.' if none does")
    meaning = "a code for a missing value: -99 in any column, or age=960 in one (repeatable)"
    add("--missing", metavar="CODE", type=_missing, action="append", help=meaning)


def read(args: Namespace) -> ps.Corpus:
    return ps.Corpus.read(args.file, **values.given(args, _FILE_OPTIONS))


def read_own_part(args: Namespace, path: Path, **options: Any) -> ps.Corpus:
    """Under `torchrun`, each process reads only its own tables of a folder."""
    from pyro_scholar.core.devices import find_device
    from pyro_scholar.distributed.reading import read_part
    from pyro_scholar.distributed.team import join_team

    team = join_team(find_device(args.device or "cpu"))
    return read_part(path, team, **options | values.given(args, _FILE_OPTIONS))


def add_cluster(parser: ArgumentParser, purpose: str = "for the intervals") -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    meaning = f"the units that were sampled or assigned, such as speakers, {purpose}"
    add("--cluster", metavar="COL", help=meaning)
    meaning = "take the documents to be independent, whatever grouping is saved or found"
    add("--no-cluster", dest="cluster", action="store_const", const=False, help=meaning)


def add_weights(parser: ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("--weights", metavar="COL", help="the column of survey weights")
    meaning = "do without the weights that the model was saved with"
    add("--no-weights", dest="weights", action="store_const", const=False, help=meaning)


def add_columns(parser: ArgumentParser) -> None:
    meaning = "a column to show beside the report's documents (repeatable)"
    parser.add_argument("--column", dest="columns", metavar="COL", action="append", help=meaning)


def add_coded(parser: ArgumentParser) -> None:
    meaning = "categories coded for a random sample: a column, or the coded.csv that `score` wrote"
    parser.add_argument("--coded", metavar="COL", help=meaning)
    meaning = "with --coded: each row's probability of being coded"
    parser.add_argument("--probability", metavar="COL", help=meaning)


def estimate_options(args: Namespace, corpus: ps.Corpus, *more: str) -> dict[str, Any]:
    """What every command that estimates effects passes on."""
    from pyro_scholar.data.files.tables import read_sheet
    from pyro_scholar.data.metadata.columns import find_column, has_column

    check_columns(corpus, args.cluster, args.weights, args.probability)
    options = values.given(args, ["cluster", "weights", "scale", "coded", "probability", *more])
    if args.coded and not has_column(corpus.metadata, args.coded):
        path = values.path(args.coded)
        if path.is_dir():
            raise InputError(f"--coded {args.coded!r} is a folder. Name its coded.csv.")
        if not path.exists():
            if path.suffix or len(path.parts) > 1:
                raise InputError(f"The file {args.coded!r} does not exist, and is not a column.")
            check_columns(corpus, args.coded)
        table = read_sheet(args.coded, "code")
        options["coded"] = find_column(table, "code").set_axis(
            find_column(table, "id").rename("id")
        )
    return options


def add_scale(parser: ArgumentParser) -> None:
    meaning = "what a topic's share measures (default: tokens)"
    parser.add_argument("--scale", choices=["tokens", "main", "theta"], help=meaning)


def add_ranking(parser: ArgumentParser) -> None:
    choices = ["typical", "weight", "probability", "frex", "lift"]
    meaning = f"how a topic's words are ranked: {', '.join(choices)} (default: typical)"
    parser.add_argument("--ranking", metavar="NAME", choices=choices, help=meaning)


def check_columns(corpus: ps.Corpus, *names: str | None) -> None:
    """Refuse a mistyped column now, and not in a note once the work is done."""
    from pyro_scholar.data.metadata.columns import find_column

    for name in filter(None, names):
        find_column(corpus.metadata, name)


def add_scoring(parser: ArgumentParser) -> None:
    """Settings that a fit has, and that may be changed when its model is used."""
    add = parser.add_argument_group("scoring documents").add_argument
    add(
        "--missing-covariates",
        choices=["error", "drop", "fill", "latent"],
        help="what to do with a row that lacks a covariate",
    )
    add(
        "--unseen-levels",
        choices=["error", "average"],
        help="what to do with a level that training did not see",
    )
    add("--refine-steps", metavar="N", type=values.count, help="SVI steps on each posterior")
    add("--device", metavar="NAME", help="cpu (the default) or cuda")


def add_model_and_file(parser: ArgumentParser, optional: bool = False) -> None:
    parser.add_argument("folder", metavar="DIR/model", type=values.path, help="a saved model")
    meaning = "topics' names and merges: the report's file, or one with the columns topic and name"
    parser.add_argument("--names", metavar="FILE", type=values.path, help=meaning)
    add_file(parser, text_default="the one that was fitted", optional=optional)
    add_scoring(parser)
    add = parser.add_argument_group(
        "your own code", "A saved model never runs stored code, so name any that the fit used."
    ).add_argument
    add("--model", metavar="FILE.py", help="your own model, if the fit used one")
    add("--guide", metavar="FILE.py", help="your own guide")
    add(
        "--family",
        metavar="LABEL=FILE.py:CLASS",
        type=values.pair,
        action="append",
        default=[],
        help="your own family of a label (repeatable)",
    )
    add("--tokenizer", metavar="FILE.py:FUNCTION", help="your own tokeniser")


def load(args: Namespace) -> ps.Scholar:
    fit = ps.load(
        args.folder,
        families={label: values.code(family) for label, family in args.family},
        tokenizer=args.tokenizer and values.code(args.tokenizer),
        **values.given(args, ["model", "guide", "device"]),
    )
    if args.names:
        fit.name_topics(args.names)
    changes = values.given(args, ["missing_covariates", "unseen_levels", "refine_steps"])
    is_verbose = not getattr(args, "quiet", False) and console.is_leader()
    return fit.set_params(**changes, verbose=is_verbose)


def read_for(fit: ps.Scholar, file: Path, args: Namespace, in_parts: bool = False) -> ps.Corpus:
    """Read new documents, and print their account."""
    corpus = read_silently(fit, file, args, in_parts)
    outputs.tell_account(corpus.account, args)
    return corpus


def read_silently(
    fit: ps.Scholar, file: Path, args: Namespace, in_parts: bool = False
) -> ps.Corpus:
    """Read new documents as the training file was read, unless flags differ."""
    from pyro_scholar.cli.new_files import read_like_training

    given = values.given(args, _FILE_OPTIONS)
    given.setdefault("text", fit.state_.origin.text_column or "text")
    outputs.keep_out_of_shards(args, given["text"])
    read: Any = partial(read_own_part, args) if in_parts else ps.Corpus.read
    return read_like_training(fit.state_, partial(read, file), given)


def _missing(text: str) -> str | dict[str, list[str]]:
    column, _, code = text.partition("=")
    return {column: [code]} if column and code else text
