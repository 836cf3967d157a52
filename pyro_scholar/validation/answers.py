"""Coders' files as one table, with a row for each answer."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from pyro_scholar.data.files.tables import read_sheet
from pyro_scholar.data.metadata.columns import find_column, has_column
from pyro_scholar.data.metadata.levels import Levels
from pyro_scholar.errors import InputError, listing, warn
from pyro_scholar.validation.tasks import Task

SAME = 20  # answers, all of which two people would seldom share


def read_answers(tasks: Mapping[str, Task], sources: Any) -> pd.DataFrame:
    """`task`, `kind`, `coder` and `answer`. A file without a column `coder` is one coder's."""
    tables = []
    for coder, where, source in _named(sources):
        sheet = read_sheet(source, "answer")
        table = pd.DataFrame({name: find_column(sheet, name) for name in ("task", "answer")})
        typed = find_column(sheet, "coder") if has_column(sheet, "coder") else table["task"].str[:0]
        if typed[typed != ""].nunique() == 1:  # a name that was typed only once
            coder = typed.max()
        table = table.assign(task=table["task"].str.lower(), coder=typed.replace("", coder))
        if (table := table[table["answer"] != ""]).empty:
            warn(f"{where} has no answers.")
            continue
        if unknown := [name for name in table["task"] if name not in tasks]:
            raise InputError(
                f"{where} has tasks that this key lacks: {listing(unknown, 3)}. They are from "
                "another folder of tasks, or the column 'task' was changed."
            )
        chosen = zip(table["task"], table["answer"], strict=True)
        tables.append(table.assign(answer=[_choice(tasks[n], text, where) for n, text in chosen]))
    if not tables:
        raise InputError("There are no answers to score.")
    table = pd.concat(tables, ignore_index=True)
    table["coder"] = table.groupby(table["coder"].str.casefold())["coder"].transform("first")
    if (twice := table[table.duplicated(["task", "coder"])]).size:
        raise InputError(
            f"{twice['coder'].iloc[0]!r} has answered {twice['task'].iloc[0]!r} twice. Pass only "
            "each coder's latest file, and give different coders different names."
        )
    table.insert(1, "kind", [tasks[name].kind for name in table["task"]])
    if len(typed := table.loc[table["kind"] == "codes", "answer"]):  # "Economy" is "economy"
        levels = Levels.fit(typed)
        names = dict(enumerate(levels.names))
        table.loc[typed.index, "answer"] = [names.get(code) for code in levels.codes(typed)]
    _warn_of_copies(table := table.dropna(ignore_index=True))
    return table[["task", "kind", "coder", "answer"]]


def _warn_of_copies(table: pd.DataFrame) -> None:
    first: dict[frozenset[Any], Any] = {}
    for coder, own in table.groupby("coder", sort=False):
        answers = frozenset(zip(own["task"], own["answer"], strict=True))
        if (other := first.setdefault(answers, coder)) != coder and len(answers) >= SAME:
            warn(
                f"{other!r} and {coder!r} gave the same {len(answers):,} answers. If one file is a "
                "copy of the other, leave it out, or agreement will look better than it is."
            )


def _named(sources: Any) -> Iterator[tuple[str, str, Any]]:
    """A coder's name, how messages name the source, and the source."""
    one = isinstance(sources, str | os.PathLike | pd.DataFrame)
    listed = [each for source in ([sources] if one else sources) for each in _files(source)]
    if len(paths := [p.resolve() for p in listed if isinstance(p, Path)]) > len(set(paths)):
        raise InputError("A file of answers is given twice.")
    stems = Counter(path.stem for path in paths)
    for number, source in enumerate(listed, 1):
        if isinstance(source, Path):
            yield str(source) if stems[source.stem] > 1 else source.stem, repr(str(source)), source
        else:
            yield f"coder {number}", f"Table {number}", source


def _files(source: Any) -> list[Any]:
    if not isinstance(source, str | os.PathLike):
        return [source]
    if not (path := Path(source).expanduser()).is_dir():
        return [path]
    found = (file for file in sorted(path.rglob("*")) if file.is_file())
    return [f for f in found if f.name[0] not in ".~" and f.suffix not in (".html", ".json")]


def _choice(task: Task, typed: str, where: str) -> str:
    """A letter or the option itself, as the former."""
    if not task.options:
        return typed
    wanted = " ".join(typed.split()).casefold()
    for spelling in (task.choices, task.options):
        for answer, text in zip(task.choices, spelling, strict=True):
            if wanted.removesuffix(".0") == text.casefold() or wanted == text.casefold():
                return answer
    raise InputError(
        f"{where} answers {task.name!r} with {typed!r:.60}, which is not one of "
        f"{listing(task.choices, 30)}. Correct it, or leave it blank."
    )
