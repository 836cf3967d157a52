"""A folder of tasks: the key, and for the coders a page and spreadsheets that lack it."""

from __future__ import annotations

import hashlib
import io
import json
import math
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pyro_scholar.analysis import views
from pyro_scholar.analysis.fitted import Fitted, read_corpus, shown_topics
from pyro_scholar.analysis.topics.name_files import fit_tag, is_default_merged_name, read_names
from pyro_scholar.analysis.topics.words import choose_ranking
from pyro_scholar.core.arguments import check_whole
from pyro_scholar.core.files import write_atomically
from pyro_scholar.data.metadata.levels import Levels
from pyro_scholar.errors import InputError, Option, must_be, warn
from pyro_scholar.report.export import printable
from pyro_scholar.report.rendering import render
from pyro_scholar.validation.tasks import KINDS, OWN, Task, code_tasks, topic_tasks, word_tasks

KEY, FORMAT = "key.json", 1
FILES = (KEY, "for_coders/tasks.html", *(f"for_coders/{kind}.xlsx" for kind in KINDS))
WORDING = {
    "words": (
        "Words",
        "In each set, four words go together and one does not. Choose the one that does not.",
        "Which word does not belong?",
    ),
    "topics": (
        "Topics",
        "Each list of words stands for a topic. Read the text, and choose the list that has least "
        "to do with it.",
        "Which list has least to do with this text?",
    ),
    "codes": (
        "Categories",
        "Read each text, and give it the one category that suits it best.",
        "Which category suits this text?",
    ),
}


def make_tasks(
    fit: Fitted,
    folder: str | os.PathLike[str],
    data: Any = None,
    *,
    categories: Sequence[str] | None = None,
    n_documents: int = 200,
    per_topic: int = 5,
    n_words: int = 20,
    ranking: str | None = None,
    random_state: int = 0,
) -> Path:
    """Write blind tasks that show whether people see these topics too, and give the folder.

    Send coders what is in `for_coders`, which quotes documents, and keep `key.json`. Then pass
    their files to `ps.score_tasks`. A folder that already has tasks is refused.

    Args:
        data: The documents. None means the training corpus. Without texts, only words are asked.
        categories: Those that coders choose from. With None they type their own.
        n_documents: The size of the random sample to code, or 0 for none.
        per_topic: Each topic's number of word intrusions, and of topic intrusions.
        n_words: How many of a topic's top words the word intrusions draw on.
        ranking: That of those words, as in `fit.topics`.
    """
    folder, ranking = Path(folder).expanduser(), choose_ranking(fit, ranking)
    for name, value, least in [
        *[("n_documents", n_documents, 0), ("per_topic", per_topic, 1)],
        *[("n_words", n_words, OWN), ("random_state", random_state, 0)],
    ]:
        check_whole(name, value, least)
    if earlier := [name for name in FILES if (folder / name).exists()]:
        raise InputError(
            f"{str(folder / earlier[0])!r} is already there, and coders may be at work on those "
            "tasks. Choose another folder."
        )
    choices, random = _categories(categories), np.random.default_rng(random_state)
    parts = {"words": word_tasks(fit, per_topic, n_words, ranking, random)}
    corpus = None if data is None and fit.corpus_ is None else read_corpus(fit, data)
    if corpus is None or corpus.counts is not None:
        warn("There are no texts to show, so the only tasks are word intrusions.")
    elif corpus.ids.has_duplicates:
        raise InputError("Codes are matched to documents by id, so the ids must all differ.")
    else:
        parts["topics"] = topic_tasks(fit, corpus, per_topic, ranking, random)
        parts["codes"] = code_tasks(corpus, n_documents, choices, random)
    parts = {kind: [own[i] for i in random.permutation(len(own))] for kind, own in parts.items()}
    if not (tasks := [task for own in parts.values() for task in own]):
        raise InputError("This model has too few words to make any task from.")
    # The mark keeps answers from being scored by another key. It is of what coders see, no more.
    mark = hashlib.sha256(repr([(t.text, t.options) for t in tasks]).encode()).hexdigest()[:5]
    for kind, own in parts.items():
        for number, task in enumerate(own, 1):
            task.name = f"{kind[:-1]}-{number}-{mark}"
    captions = views.captions(fit, ranking)
    key = {
        "format": FORMAT,
        "topics": {topic: captions[topic] for topic in shown_topics(fit)},
        "fit": fit_tag(fit),
        "members": {k: own for k, own in shown_topics(fit).items() if len(own) > 1},
        "tasks": [vars(task) | {"text": ""} for task in tasks],
    }
    files = _for_coders({kind: own for kind, own in parts.items() if own}, mark)
    _write_all(folder, {KEY: json.dumps(key, indent=1).encode()} | files)
    return folder


def _write_all(folder: Path, files: dict[str, bytes]) -> None:
    """All or none, since a folder that has any of them is refused the next time."""
    try:
        for name, content in files.items():
            write_atomically(folder / name, content)
    except BaseException:
        for name in files:
            with suppress(OSError):
                (folder / name).unlink()
        raise


def read_key(
    folder: str | os.PathLike[str], names: Any = None
) -> tuple[dict[str, Task], dict[int, str]]:
    """The tasks by name, and each topic's caption, or the name that a file of `names` gives it."""
    path = Path(folder).expanduser()
    path = path if path.is_file() else path / KEY
    if not path.is_file():
        raise InputError(f"{str(folder)!r} is not a folder of tasks: it has no {KEY}.")
    try:
        key = json.loads(path.read_bytes())
        tasks = {task["name"]: Task(**task) for task in key["tasks"]}
        captions = {int(topic): caption for topic, caption in key["topics"].items()}
        members = {int(topic): own for topic, own in key.get("members", {}).items()}
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{str(path)!r} is damaged, or is not a key to tasks.") from None
    if names is None:
        return tasks, captions

    wanted = read_names(names, key.get("fit"))
    given = dict(wanted.names)
    for name, own in (wanted.merged or {}).items():
        for topic in (k for k in members if members[k] == sorted(own)):
            given[topic] = None if is_default_merged_name(name) else name
    return tasks, {topic: given.get(topic) or caption for topic, caption in captions.items()}


def _categories(categories: Any) -> list[str]:
    if categories is None:
        return []
    if not pd.api.types.is_list_like(categories):
        raise must_be("categories", "a list", categories)
    names = [" ".join(str(category).split()) for category in categories]
    if len(names) < 2 or len(Levels.fit(pd.Series(names, name="categories")).names) < len(names):
        raise InputError(Option("categories"), " must be two or more that differ, none blank.")
    return names


def _for_coders(parts: dict[str, list[Task]], mark: str) -> dict[str, bytes]:
    sections = [
        dict(zip(["title", "instruction", "question"], WORDING[kind], strict=True), tasks=tasks)
        for kind, tasks in parts.items()
    ]
    data = {"store": f"pyro-scholar:answers:{mark}"}
    context = {"title": "Reading tasks", "parts": sections, "data": data}
    files = {"for_coders/tasks.html": render("tasks.html", ["tasks.js"], context)}
    return files | {f"for_coders/{kind}.xlsx": _workbook(kind, own) for kind, own in parts.items()}


def _workbook(kind: str, tasks: list[Task]) -> bytes:
    from openpyxl import Workbook
    from openpyxl.styles import Alignment, Font, PatternFill
    from openpyxl.worksheet.datavalidation import DataValidation

    book, answers = Workbook(), list(max(tasks, key=lambda task: len(task.options)).choices)
    sheet, letters = book.worksheets[0], answers * (kind != "codes")
    widths = {"task": 17, "answer": 22 if kind == "codes" else 9}
    widths |= {"text": 100} if kind != "words" else {}
    widths |= dict.fromkeys(letters, 18 if kind == "words" else 24)
    how = "its letter" if letters else "it"
    # Plain ASCII, so that a sheet which is saved as CSV in any encoding can be read back.
    sheet.append([f"{WORDING[kind][1]} Put {how} in the column 'answer'. If unsure, guess."])
    sheet.append(list(widths))
    for line, task in enumerate(tasks, 3):
        values = {"task": task.name, "text": task.text} | (task.choices if letters else {})
        for column, name in enumerate(widths, 1):
            cell = _put(sheet, line, column, values.get(name))
            cell.alignment = Alignment(wrap_text=True, vertical="top")
        sheet.cell(line, 2).fill = PatternFill("solid", start_color="FDF5E1")
        if task.text:  # Excel allows 409 points, and a longer text is read in the formula bar
            lines = sum(math.ceil((len(part) + 1) / 105) for part in task.text.split("\n"))
            sheet.row_dimensions[line].height = min(409, 15 * max(lines, 4 if letters else 1) + 6)
    if any(row.height == 409 for row in sheet.row_dimensions.values()):
        sheet["A1"] = f"{sheet['A1'].value} Long texts are cut off: read them in the formula bar."
    for cell, width in zip(sheet[2], widths.values(), strict=True):
        cell.font, sheet.column_dimensions[cell.column_letter].width = Font(bold=True), width
    sheet.title, sheet.freeze_panes = kind, "C3"
    if answers:
        choices = book.create_sheet("choices")
        for line, answer in enumerate(answers, 1):
            _put(choices, line, 1, answer)
        menu = DataValidation(
            type="list", formula1=f"choices!$A$1:$A${len(answers)}", allow_blank=True
        )
        menu.add(f"B3:B{len(tasks) + 2}")
        sheet.add_data_validation(menu)
    book.save(content := io.BytesIO())
    return content.getvalue()


def _put(sheet: Any, line: int, column: int, text: str | None) -> Any:
    """As text, even if it starts with "=", and so that what is typed there stays text too."""
    cell = sheet.cell(line, column, text and printable(text))
    cell.number_format, cell.data_type = "@", "s"
    return cell
