"""A Stata or SPSS file as a table, with its value labels and its dates."""

import re
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
import pyreadstat

from pyro_scholar.data import limits
from pyro_scholar.data.files.headers import names_column, require_column
from pyro_scholar.data.files.options import Options
from pyro_scholar.data.files.records import Table, store
from pyro_scholar.data.files.streams import Source
from pyro_scholar.data.files.values import mask
from pyro_scholar.data.metadata.cells import MISSING_WORDS, fold
from pyro_scholar.errors import InputError, listing

# A format's zero, or None for a duration, then a unit, and how many of those make one step.
_CLOCKS = {
    r"%-?t[cC][Hh][^YyNnDdJj]*$": (None, "ms", 1),
    r"%-?t[cC]": ("1960-01-01", "ms", 1),
    r"%-?t?d": ("1960-01-01", "D", 1),
    r"%-?tm": ("1960-01", "M", 1),
    r"%-?tq": ("1960-01", "M", 3),
    r"%-?th": ("1960-01", "M", 6),
    r"%-?tw": ("1960", "Y", 1 / 52),
    r"[DM]?TIME": (None, "ms", 1000),
    r"[AEJS]?DATE|YMDHMS|(MO|Q|WK)YR": ("1582-10-14", "ms", 1000),
}
# A label by which a survey says that a question went unanswered, perhaps after its code.
_NO_ANSWER = re.compile(
    r"[\W\d]*(refus(ed|al)|(refused|declined|prefer not) to (answer|say)|no (answer|response)"
    r"|missing|not (answered|asked|applicable|ascertained)|inapplicable|do(n.?t| not) know|dk)\W*"
)
WIDEST_STEPS = 1.5  # from the values with no label, within which a labelled one ends their scale


def read(source: Source, options: Options) -> Table:
    parse: Any = pyreadstat.read_dta if source.suffix == ".dta" else pyreadstat.read_sav
    try:
        # Its own conversion wraps a duration at 24 hours, and passes over many formats.
        frame, about = parse(
            source.file, disable_datetime_conversion=True, encoding=options.encoding
        )
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError) as error:
        raise InputError(f"{source.where} is not a readable Stata or SPSS file: {error}") from None
    limits.check_columns(frame.shape[1], source.where)
    text = require_column(frame.columns, options.text, "text", source.where)
    columns, unanswered = {}, []
    for name, column in frame.items():
        if about.readstat_variable_types[name] != "string":
            column = _as_stored(column, about.readstat_variable_types[name])
        elif name == text:
            columns[name] = column
            continue
        labels = about.variable_value_labels.get(name, {})
        codes = [] if names_column([name], options.id or "id") else options.missing_in(name)
        absent = {code: label for code, label in labels.items() if _is_absent(label, codes)}
        unanswered += [label for code, label in absent.items() if column.isin([code]).any()]
        column = mask(column, [*codes, *map(str, absent)])
        labels = {code: label for code, label in labels.items() if code not in absent}
        columns[name] = _with_meaning(column, labels, about)
    documents = store(columns.pop(text), source.where)
    table = Table(text, documents, pd.DataFrame(columns, frame.index))
    table.metadata.index += 1
    if unanswered:
        table.account.notes.append(f"Values labelled {listing(sorted({*unanswered}))} are missing.")
    return table


def _as_stored(column: pd.Series, kind: str) -> pd.Series:
    """Both programs store whole numbers as floats, which would make the id 7 into 7.0."""
    numbers = column.astype("float32" if kind == "float" else "float64")
    present = numbers.dropna()
    if (present % 1 == 0).all() and (present.abs() < 2**53).all():
        return numbers.astype("Int64" if numbers.hasnans else "int64")
    return numbers


def _is_absent(label: str, codes: list[str]) -> bool:
    return (
        label.strip() in codes
        or fold(label) in MISSING_WORDS
        or bool(_NO_ANSWER.fullmatch(fold(label)))
    )


def _with_meaning(column: pd.Series, labels: dict[Any, str], about: Any) -> pd.Series:
    """As dates or durations, or if every value has a label, as levels in their codes' order."""
    form = about.original_variable_types.get(column.name) or ""
    for pattern, clock in _CLOCKS.items():
        if re.match(pattern, form):
            return _as_times(column, *clock)
    present = column.dropna()
    if not len(present) or not present.isin(list(labels)).all():
        return _with_far_labels(column, labels)
    names = _level_names(labels)
    is_ordered = about.variable_measure.get(column.name) == "ordinal"
    return column.map(names).astype(pd.CategoricalDtype(list(names.values()), is_ordered))


def _level_names(labels: dict[Any, str]) -> dict[Any, str]:
    """A label that is blank, or that several codes have, is told apart by the code."""
    times = Counter(map(fold, labels.values()))
    names: dict[Any, str] = {}
    for code in sorted(labels, key=lambda code: (isinstance(code, str), code)):
        label, shown = labels[code].strip(), str(code).removesuffix(".0")
        if label and times[fold(label)] > 1:
            label = f"{label} ({shown})"
        names[code] = label if label and label not in names.values() else shown
    return names


def _with_far_labels(column: pd.Series, labels: dict[Any, str]) -> pd.Series:
    """A labelled code beyond a gap is no amount. As a word, it is refused where one is needed."""
    plain = np.unique(column[~column.isin(list(labels))].dropna())
    if column.dtype.kind not in "iuf" or not labels or not len(plain):
        return column
    reach = WIDEST_STEPS * np.diff(plain).max(initial=1)
    codes = [code for code in column.dropna().unique() if code in labels]
    far = [code for code in codes if not plain[0] - reach <= code <= plain[-1] + reach]
    if not far:
        return column
    return column.astype(object).replace({code: labels[code] for code in far})


def _as_times(column: pd.Series, zero: str | None, unit: str, size: float) -> pd.Series:
    counts = column.to_numpy(float, na_value=0.0)
    # The small addition keeps 52 weeks from being just short of a year.
    times = np.floor(counts * size + 1e-9).astype("int64").astype(f"timedelta64[{unit}]")
    if zero is not None:
        times = (np.datetime64(zero) + times).astype("datetime64[us]")
    if unit == "Y":  # Stata's weeks start again with each year
        times += (counts % 52).astype("int64").astype("timedelta64[W]")
    return pd.Series(times, column.index).mask(column.isna())
