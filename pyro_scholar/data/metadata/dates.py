"""The usual spellings of one date, given in lower case with single spaces.

A text reaches the parser only if it has a known shape, because dateutil finds a date in almost
anything and swaps day and month when that makes it valid.
"""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from dateutil import parser

ADVICE = "Write dates as YYYY-MM-DD."

DOUBTFUL_ZONES = {"CST": "US Central time", "IST": "India's", "BST": "British Summer Time"}

# Hours ahead of UTC.
_ZONES: dict[str | None, float] = {
    **{"HST": -10, "AKST": -9, "AKDT": -8, "PST": -8, "PDT": -7, "MST": -7, "MDT": -6, "CST": -6},
    **{"CDT": -5, "EST": -5, "EDT": -4, "BRT": -3, "WET": 0, "WEST": 1, "BST": 1, "CET": 1},
    **{"CEST": 2, "MEZ": 1, "MESZ": 2, "EET": 2, "EEST": 3, "SAST": 2, "MSK": 3, "IST": 5.5},
    **{"SGT": 8, "HKT": 8, "AWST": 8, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12},
    "NZDT": 13,
}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TIME = r"(?P<time>(t|,? | at )\d\d?:\d\d.*)?"
_MONTH = (
    r"(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    r"|oct(ober)?|nov(ember)?|dec(ember)?)\.?"
)
_DAY = r"\d\d?(st|nd|rd|th)?"
_WEEKDAY = r"((mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_YEAR_FIRST = re.compile(rf"(\d{{4}})[-/.](\d\d?)[-/.](\d\d?){_TIME}")
_YEAR_LAST = re.compile(rf"(?!\d\.\d+\.\d\d$)(\d\d?)[-/.](\d\d?)[-/.](\d{{4}}|\d\d){_TIME}")
_YEAR_MONTH = re.compile(r"(?P<year>[12]\d{3})[-/](?P<month>0?[1-9]|1[0-2])")
_MONTH_YEAR = re.compile(r"(?P<month>0?[1-9]|1[0-2])[-/](?P<year>[12]\d{3})")
_QUARTER = re.compile(r"(\d{4})[- ]?q([1-4])")
_NAMED = re.compile(
    rf"{_WEEKDAY}(({_DAY}\.?[-/ ]?(of )?)?{_MONTH}|{_MONTH}[-/ ]{_DAY}(?=\D)),?[-/ ]?\d{{4}}{_TIME}"
    rf"|{_WEEKDAY}{_MONTH} \d\d? \d\d:\d\d:\d\d( \S+)? \d{{4}}"
)
_NAMED_SHORT = re.compile(rf"(?P<date>\d\d?[- ]{_MONTH}[- ])(?P<year>\d\d){_TIME}")
# Also with hours and minutes, or seconds. Only a whole column of these is taken for dates.
_COMPACT = re.compile(r"((?:1[6-9]|20)\d\d)(\d\d)(\d\d)(?:(\d\d)(\d\d)(\d\d)?)?(?:\.0)?")
_SHORT = re.compile(
    rf"{_MONTH}[-/ ']+\d\d?|\d\d?\.?[-/ ]{_MONTH}|\d\d?/\d\d?|\d{{4}}-?[wm]\d\d?|q[1-4][-/ ]\d{{4}}"
)
_SHAPES = (_YEAR_FIRST, _YEAR_LAST, _YEAR_MONTH, _MONTH_YEAR, _QUARTER, _NAMED, _NAMED_SHORT)


def looks_like_date(text: str) -> bool:
    return any(shape.fullmatch(text) for shape in _SHAPES)


def is_compact(text: str) -> bool:
    return bool(_COMPACT.fullmatch(text)) and not math.isnan(to_days(text, False))


def is_short_form(text: str) -> bool:
    """Such as Jan-19, which may be a month or a day."""
    return bool(_SHORT.fullmatch(text))


def day_comes_first(text: str) -> bool | None:
    """True for 25/12/2019, False for 12/25/2019, and None if the text does not tell."""
    match = _YEAR_LAST.fullmatch(text)
    if match and (int(match[1]) > 12) != (int(match[2]) > 12):
        return int(match[1]) > 12
    return None


def is_ambiguous(text: str) -> bool:
    match = _YEAR_LAST.fullmatch(text)
    return match is not None and 12 >= int(match[1]) != int(match[2]) <= 12


def has_short_year(text: str) -> bool:
    match = _YEAR_LAST.fullmatch(text)
    return len(match[3]) == 2 if match else bool(_NAMED_SHORT.fullmatch(text))


def _year(digits: str) -> int:
    return int(digits) if len(digits) == 4 else 1969 + (int(digits) - 69) % 100


def _days(moment: datetime) -> float:
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) / timedelta(days=1)


def _offset(name: str | None, seconds: int | None) -> int:
    if name in _ZONES and not seconds:
        return round(3600 * _ZONES[name])
    if name and (seconds != 0 or name not in ("UTC", "GMT", "Z")):
        raise ValueError(name)
    return seconds or 0


def iso_days(text: str) -> float:
    """Days since 1970 for an ISO date, or NaN."""
    if text[4:5] == text[7:8] == "-" and text[10:11] in "t ":
        with suppress(ValueError):
            return _days(datetime.fromisoformat(text.upper()))
    return math.nan


def to_days(text: str, dayfirst: bool) -> float:
    """Days since 1970, or NaN. A month or a quarter stands for its first day."""
    if not math.isnan(days := iso_days(text)):
        return days
    with suppress(ValueError, OverflowError):
        if match := _COMPACT.fullmatch(text):
            parts: Any = map(int, match.groups("0"))
            start, rest = datetime(*parts), ""
        elif match := _YEAR_FIRST.fullmatch(text):
            start, rest = datetime(int(match[1]), int(match[2]), int(match[3])), match["time"]
        elif match := _YEAR_LAST.fullmatch(text):
            day, month = match.group(1, 2) if dayfirst else match.group(2, 1)
            start, rest = datetime(_year(match[3]), int(month), int(day)), match["time"]
        elif match := _YEAR_MONTH.fullmatch(text) or _MONTH_YEAR.fullmatch(text):
            start, rest = datetime(int(match["year"]), int(match["month"]), 1), ""
        elif match := _QUARTER.fullmatch(text):
            start, rest = datetime(int(match[1]), 3 * int(match[2]) - 2, 1), ""
        elif match := _NAMED_SHORT.fullmatch(text):
            start = datetime(1970, 1, 1)
            rest = f"{match['date']}{_year(match['year'])}{match['time'] or ''}"
        elif _NAMED.fullmatch(text):
            start, rest = datetime(1970, 1, 1), text
        else:
            return math.nan
        # dateutil would read GMT+3 as three hours behind.
        rest = re.sub(r"(GMT|UTC|Z) ?(?=[-+]\d)", "", (rest or "").upper())
        return _days(parser.parse(rest, default=start, tzinfos=_offset) if rest else start)
    return math.nan
