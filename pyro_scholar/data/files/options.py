"""The options of `Corpus.read`, checked once."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from pyro_scholar.core.arguments import is_whole
from pyro_scholar.data.files.headers import matching
from pyro_scholar.errors import must_be


@dataclass
class Options:
    """`missing` becomes a list of codes for every column, and of dicts of codes by column."""

    text: str = "text"
    id: str | None = None
    sep: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    header: int | None = None
    decimal: str | None = None
    missing: Any = ()

    def __post_init__(self) -> None:
        if self.sep in ("\\t", "tab"):
            self.sep = "\t"
        is_character = isinstance(self.sep, str) and len(self.sep) == 1
        if self.sep is not None and (not is_character or self.sep in '"\r\n'):
            raise must_be("sep", "one character, such as ';'", self.sep)
        if self.header is not None and not is_whole(self.header, 0, bools=True):
            raise must_be("header", "a line number, counted from 1, or 0 for none", self.header)
        if self.decimal not in (None, ".", ","):
            raise must_be("decimal", "'.' or ','", self.decimal)
        self.missing = [_as_text(entry) for entry in _as_list(self.missing)]

    def missing_in(self, column: Any) -> list[str]:
        """The user's codes for a missing value in this column."""
        codes = []
        for entry in self.missing:
            if isinstance(entry, str):
                codes.append(entry)
            else:
                codes += [
                    code for name in entry if matching([column], name) for code in entry[name]
                ]
        return codes

    def missing_columns(self) -> list[str]:
        return [name for entry in self.missing if isinstance(entry, dict) for name in entry]

    def given(self) -> dict[str, Any]:
        """Those that were set, beside the two columns, as JSON that `Corpus.read` takes again."""
        options = asdict(self)
        del options["text"], options["id"]
        return {name: value for name, value in options.items() if value not in (None, [])}


def _as_list(value: Any) -> list[Any]:
    if isinstance(value, Iterable) and not isinstance(value, str | Mapping):
        return list(value)
    return [] if value is None else [value]


def _as_text(entry: Any) -> str | dict[str, list[str]]:
    if isinstance(entry, Mapping):
        return {str(name): list(map(str, _as_list(codes))) for name, codes in entry.items()}
    return str(entry)
