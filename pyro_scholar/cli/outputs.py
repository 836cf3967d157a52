"""Where results go: checks made before any work is done, and the files of a fit."""

from __future__ import annotations

import sys
import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyro_scholar as ps
from pyro_scholar.cli import console, values
from pyro_scholar.core.files import check_writable, claimed, superseding
from pyro_scholar.errors import InputError, VerdictWarning

if TYPE_CHECKING:
    import pandas as pd

    from pyro_scholar.data.account import Account

TABLE_FORMS = {".csv": "to_csv", ".tex": "to_latex", ".docx": "to_docx"}
_COVARIATE_TABLES = ("covariate_words", "interaction_words", "covariate_embeddings")
_TABLES = ("topics", "documents", *_COVARIATE_TABLES, "history")
_RESULTS = (*(f"{name}.csv" for name in _TABLES), "report.html")


def add_output(
    parser: ArgumentParser,
    metavar: str,
    meaning: str,
    default: str | None = None,
    optional: bool = False,
) -> None:
    add = parser.add_argument
    add(
        "-o",
        "--output",
        metavar=metavar,
        type=values.path,
        default=default,
        required=not (default or optional),
        help=meaning,
    )
    parser.set_defaults(is_folder=metavar == "DIR")
    add("--overwrite", action="store_true", help="replace an earlier result")
    add("-q", "--quiet", action="store_true", help="show only results, notes and errors")


def claim(args: Namespace) -> AbstractContextManager[None]:
    """Keep any other command from the same -o, from before the checks until the end."""
    if getattr(args, "output", None) is None:
        return nullcontext()
    keep_out_of_shards(args, getattr(args, "text", None) or "text")
    if not console.is_leader():
        return nullcontext()
    return claimed(args.output, getattr(args, "is_folder", True))


def keep_out_of_shards(args: Namespace, text: str) -> None:
    """Whether .txt files are tables depends on the text column, which a saved model may name."""
    if _is_inside_input(args):
        from pyro_scholar.data.files.reading import has_shards

        if args.output.suffix.lower() == ".docx" or has_shards(args.file, text, args.encoding):
            keep_out_of_input(args)


def keep_out_of_input(args: Namespace) -> None:
    """For results of a kind that is read as documents."""
    if _is_inside_input(args):
        raise InputError(
            f"The files in {str(args.file)!r} are read as input, so a result there would replace "
            "or join the documents. Choose an -o outside it."
        )


def _is_inside_input(args: Namespace) -> bool:
    folder, output = getattr(args, "file", None), getattr(args, "output", None)
    return bool(
        folder and output and output.resolve().is_relative_to(folder.resolve()) and folder.is_dir()
    )


def keep_inputs(paths: Iterable[Path], args: Namespace) -> None:
    """Refuse to replace a file that any other argument names, even with --overwrite."""
    arguments = [value for name, value in vars(args).items() if name != "output"]
    listed = [
        each for value in arguments for each in (value if isinstance(value, list) else [value])
    ]
    for path in paths:
        if any(_names(argument, path) for argument in listed):
            raise InputError(
                f"The result would replace the input {str(path)!r}. Choose another -o."
            )


def _names(argument: Any, path: Path) -> bool:
    try:
        return isinstance(argument, str | Path) and path.samefile(Path(argument).expanduser())
    except (OSError, RuntimeError):  # Most name no file, and a formula may start with ~.
        return False


def check_files(paths: Iterable[Path], args: Namespace) -> None:
    """Refuse to start if a file cannot be written, or holds something that should be kept."""
    paths = list(paths)
    for folder in dict.fromkeys(path.parent for path in paths):
        check_writable(folder)
    keep_inputs(paths, args)
    earlier = [path for path in paths if path.exists()]
    for path in earlier:
        if not path.is_file():
            raise InputError(f"{str(path)!r} is in the way, and is not a file. Choose another -o.")
    if earlier and not args.overwrite:
        raise InputError(
            f"{str(earlier[0])!r} is already there. Choose another -o, or add --overwrite."
        )


def check_file(args: Namespace, *suffixes: str) -> None:
    check_files([args.output], args)
    if args.output.suffix.lower() not in suffixes:
        raise InputError(f"-o must end in {' or '.join(suffixes)}, not {args.output.name!r}.")


def check_folder(args: Namespace) -> None:
    from pyro_scholar.fitting.storage import check_place

    check_place(args.output / "model")
    check_files((args.output / name for name in ("model/model.json", *_RESULTS)), args)


def fit_and_write(
    fit: ps.Scholar, corpus: ps.Corpus, args: Namespace, checkpoint: Path | None = None
) -> None:
    """Train and save the model. An earlier fit's files stay until that is done."""
    prepare_to_train(fit, args)
    fit.fit(corpus, checkpoint=checkpoint)
    save_model(fit, args)
    if checkpoint and console.is_leader():
        checkpoint.unlink(missing_ok=True)
    write_tables(fit, args)


def prepare_to_train(fit: ps.Scholar, args: Namespace) -> None:
    # The verdict is printed under the topics, where it will be seen.
    warnings.simplefilter("ignore", VerdictWarning)
    fit.set_params(verbose=not args.quiet and console.is_leader())


def save_model(fit: ps.Scholar, args: Namespace) -> None:
    if args.quiet:
        tell_account(fit.account_, args)
    if console.is_leader():
        # Or --resume would take an earlier fit's tables for this one's.
        with superseding(args.output / name for name in _RESULTS):
            fit.save(args.output / "model")
        announce(f"Saved the model in {args.output / 'model'}.", args)


def write_tables(fit: ps.Scholar, args: Namespace) -> None:
    """Those that the folder lacks. End by printing the topics."""
    from pyro_scholar.analysis.topics.sides import OWN_WORDS
    from pyro_scholar.distributed.writing import is_written, write_documents

    folder, corpus = args.output, fit.state_.part[0] if fit.state_.part else fit.corpus_
    assert corpus is not None
    if not is_written(folder / "documents.csv", corpus):
        write_documents(lambda: fit.documents(corpus, args.scale), corpus, folder / "documents.csv")
    if not console.is_leader():
        return
    topics, among = fit.topics(by=args.ranking), None if args.ranking == "weight" else OWN_WORDS
    tables = {"topics": lambda: topics, "history": lambda: fit.history_}
    tables["interaction_words"] = lambda: fit.interaction_words(among=among)
    for name in (name for name in _TABLES if not (folder / f"{name}.csv").exists()):
        with suppress(InputError) if name in _COVARIATE_TABLES else nullcontext():  # no such term
            ps.to_csv((tables.get(name) or getattr(fit, name))(), folder / f"{name}.csv")
    written = ", ".join(name for name in _RESULTS if (folder / name).exists())
    announce(f"Wrote {written} beside it.\n", args)
    _print_topics(fit, topics, args.scale or "tokens")
    print(fit.verdict_)


def write_report(fit: ps.Scholar, args: Namespace, **options: Any) -> int:
    """The last step of a fit. Give the exit status."""
    folder: Path = args.output
    if not console.is_leader() or (folder / "report.html").exists():
        return 0
    try:
        fit.report(folder / "report.html", scale=args.scale, ranking=args.ranking, **options)
    except Exception as error:  # Whatever it is, the user must hear that the fit is not lost.
        print(
            f"Error: The report could not be written ({type(error).__name__}: {error}). The model "
            f"and the tables in {str(folder)!r} are whole, and `pyro-scholar report` can try "
            "again without a new fit.",
            file=sys.stderr,
        )
        return 1
    announce(f"\nOpen {folder / 'report.html'} in a browser.", args)
    return 0


def give_table(table: pd.DataFrame, args: Namespace) -> None:
    """Print it, or write it in the form that -o names."""
    print(table.attrs["errors"], file=sys.stderr)
    if not args.output:
        return show(table)
    getattr(ps, TABLE_FORMS[args.output.suffix.lower()])(table, args.output)
    announce(f"Wrote {len(table):,} rows to {args.output}.", args)


def show(table: pd.DataFrame) -> None:
    print(table.to_string(index=False, float_format="{:.4g}".format))


def tell_account(account: Account, args: Namespace) -> None:
    """With --quiet, only what was left out."""
    is_quiet = getattr(args, "quiet", False)
    tell(map(str, account.left_out) if is_quiet else str(account).splitlines(), args)


def tell(notes: Iterable[str], args: Namespace) -> None:
    """Print those that this command has not. A result's notes begin with those of its file."""
    told = vars(args).setdefault("told", set())
    for note in notes:
        if note not in told and console.is_leader():
            print(note, file=sys.stderr)
        told.add(note)


def announce(message: str, args: Namespace) -> None:
    if not args.quiet and console.is_leader():
        print(message, file=sys.stderr)


def _print_topics(fit: ps.Scholar, topics: pd.DataFrame, scale: str) -> None:
    from pyro_scholar.analysis.topics.shares import SCALES
    from pyro_scholar.report.evidence import Evidence

    shares = Evidence.of(fit, None, scale).shares.mean(axis=0, dtype=float).tolist()
    print("Topic  Share  Words")
    for topic, words in topics.groupby("topic")["word"]:
        print(f"{topic:5}  {shares[topic]:5.1%}  {' '.join(words)}")
    print(f"\nScale: {SCALES[scale][0]}, as in documents.csv and the report.")
