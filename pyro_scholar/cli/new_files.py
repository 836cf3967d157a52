"""Read a file for a saved model, with those of the training file's options that suit it."""

from __future__ import annotations

import shlex
from collections.abc import Callable
from functools import partial
from typing import Any

from pyro_scholar.analysis.state import FitState
from pyro_scholar.data.corpus import Corpus
from pyro_scholar.data.files.streams import EncodingError
from pyro_scholar.data.metadata.columns import has_column
from pyro_scholar.errors import InputError, NoColumnError, Option

Read = Callable[..., Corpus]
NO_TABLE = (NoColumnError, EncodingError)


def read_like_training(state: FitState, read: Read, given: dict[str, Any]) -> Corpus:
    """`read` takes the options of `Corpus.read`, and `given` are the user's flags.

    The codes for missing values are left to the fit, which applies them to any documents.
    """
    origin = state.origin
    saved = origin.read_options or {}
    saved = {name: value for name, value in saved.items() if name not in (*given, "missing")}
    fitted_id = None if "id" in given else origin.id_column
    read = partial(_read_with_id, partial(read, **given), fitted_id)
    corpus, used = _read_by_layout(read, saved)
    if "decimal" in used and not _is_saved_alike(corpus, state, used["decimal"]):
        mark = used.pop("decimal")
        with_mark, corpus = corpus, read(**used)
        if not with_mark.metadata.equals(corpus.metadata):
            _refuse_doubtful_mark(with_mark, state, mark)

    if used:
        flags = " ".join(f"--{name} {shlex.quote(str(value))}" for name, value in used.items())
        corpus.account.notes.append(f"It was read as the training file was: {flags}.")
    if fitted_id is not None and not has_column(corpus.metadata, fitted_id):
        ids = "row numbers" if corpus.id_column is None else f"those of {corpus.id_column!r}"
        corpus.account.notes.append(f"It has no column {fitted_id!r}, so its ids are {ids}.")
    return corpus


def _read_by_layout(read: Read, saved: dict[str, Any]) -> tuple[Corpus, dict[str, Any]]:
    """A wrong encoding or header can misread a plain file, so those wait until it is refused."""
    first = {name: value for name, value in saved.items() if name in ("sheet", "decimal")}
    without_sheet = {name: value for name, value in first.items() if name != "sheet"}
    layouts = [first, saved, without_sheet]
    refusals: list[InputError] = []
    for place, layout in enumerate(layouts):
        # Any file can be read line by line, even a table with a faulty row.
        has_faulty_table = bool(refusals) and not isinstance(refusals[0], NO_TABLE)
        if layout in layouts[:place] or (layout.get("header") == 0 and has_faulty_table):
            continue
        try:
            return read(**layout), dict(layout)
        except InputError as refusal:
            refusals.append(refusal)
    raise refusals[-1]


def _is_saved_alike(corpus: Corpus, state: FitState, mark: str) -> bool:
    """Whether the file has the training file's separator, and its numbers show no other mark."""
    found, before = corpus.account.read_as, state.account.read_as
    separator, shown = found.get("separator"), found.get("decimal mark")
    is_recorded = state.account.rows_read is not None
    if is_recorded and separator != before.get("separator"):
        return False
    if is_recorded and shown == before.get("decimal mark"):
        return True
    return shown == mark or (shown is None and separator == ";")


def _refuse_doubtful_mark(corpus: Corpus, state: FitState, mark: str) -> None:
    """Unless its numbers or its separator show that it was saved in another way."""
    found, before = corpus.account.read_as, state.account.read_as
    separator = found.get("separator")
    if "decimal mark" not in found and separator == before.get("separator", separator):
        raise InputError(
            "The training file was read with ",
            Option("decimal", mark),
            ", and the numbers of this one, such as 1.234, could have either mark. Give its own "
            "with ",
            Option("decimal"),
            ".",
        )


def _read_with_id(read: Read, fitted_id: str | None, **layout: Any) -> Corpus:
    if fitted_id is not None:
        try:
            return read(id=fitted_id, **layout)
        except NoColumnError as error:
            if Option("id") not in error.parts:
                raise
    return read(**layout)
