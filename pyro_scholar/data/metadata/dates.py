"""The usual spellings of one date, given in lower case with single spaces.

A text reaches the parser only if it has a known shape, because dateutil finds a date in almost
anything and swaps day and month when that makes it valid.
"""

import math
import re
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import pairwise

from dateutil import parser

ADVICE = "Write dates as YYYY-MM-DD."

# Hours ahead of UTC. CST is taken to be US Central time, IST India's and BST Britain's.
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
_YEAR_LAST = re.compile(rf"(?!\d\.\d+\.\d\d$)(\d\d?)[-/.](\d\d?)[-/.](?P<year>\d{{4}}|\d\d){_TIME}")
_YEAR_MONTH = re.compile(r"(?P<year>[12]\d{3})[-/m](?P<month>0?[1-9]|1[0-2])")
_MONTH_YEAR = re.compile(r"(?P<month>0?[1-9]|1[0-2])[-/](?P<year>[12]\d{3})")
_QUARTER = re.compile(r"(?=.*q(?P<quarter>[1-4]))(?:q.[-/ ])?(?P<year>\d{4})(?:[- ]?q.)?")
_NAMED = re.compile(
    rf"{_WEEKDAY}(({_DAY}\.?[-/ ]?(of )?)?{_MONTH}|{_MONTH}[-/ ]{_DAY}(?=\D)),?[-/ ]?\d{{4}}{_TIME}"
    rf"|{_WEEKDAY}{_MONTH} \d\d? \d\d:\d\d:\d\d( \S+)? \d{{4}}"
)
_NAMED_SHORT = re.compile(rf"(?P<date>\d\d?[- ]{_MONTH}[- ])(?P<year>\d\d){_TIME}")
_YEAR = r"(?:1[6-9]|20)\d\d"
# 201903, 20190304, or with a time too. Only a whole column of these is taken for dates.
_COMPACT = re.compile(rf"({_YEAR})(\d\d)(?:(\d\d)(?:t?(\d\d)(\d\d)(\d\d)?)?)?(?:\.0)?")
_MM, _DD = r"(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
_M, _D = r"(0?[1-9]|1[0-2])", r"(0?[1-9]|[12]\d|3[01])"  # a number has lost its leading zero
# Spellings that could be read in several ways. As numbers or levels, their order or their spacing
# would be wrong.
_UNCLEAR = {
    "DDMMYYYY or MMDDYYYY": rf"({_D}{_MM}|{_M}{_DD}){_YEAR}",
    "a year and its week, day or quarter": rf"{_YEAR}([0-4]\d|5[0-3]|[0-3]\d\d|\.?[1-4]|-?w\d\d?)",
    "a year and a month": rf"{_YEAR}\.({_MM}|1)|{_M}\.?{_YEAR}|{_M}\.(19|20)\d",
    "YYMMDD": rf"\d\d{_MM}{_DD}",
    "DDMMYY": rf"{_D}{_MM}\d\d",
    "MMDDYY": rf"{_M}{_DD}\d\d",
    "a month and a day or a year": rf"{_MONTH}[-/ ']+\d\d?(, \d\d)?|\d\d?\W?{_MONTH}\d*",
    "words of another language": r"\d\d?\.? (de )?[^\W\d]+\.? (de )?\d{4}|\d{4}[年년].+[月월].*",
}
FEWEST = 6  # different values, before a spelling that all of them fit is more than chance
_SHAPES = (_YEAR_FIRST, _YEAR_LAST, _YEAR_MONTH, _MONTH_YEAR, _QUARTER, _NAMED, _NAMED_SHORT)


def looks_like_date(text: str) -> bool:
    return any(shape.fullmatch(text) for shape in _SHAPES)


def is_compact(text: str) -> bool:
    return bool(_COMPACT.fullmatch(text)) and not math.isnan(to_days(text, False))


def unclear_spelling(texts: Collection[str]) -> str | None:
    """The name of a spelling of dates that is not read, if all these different texts have it."""
    is_round = all(re.fullmatch(r"\d{3,4}00", text) for text in texts)  # as 12500 and 22500 are
    if len(texts) < FEWEST or is_round:
        return None
    # All numbers from 10100 to 13199 pass for days in January, so the first part must vary.
    is_narrow = len({text[:-4] for text in texts}) < 3
    for name, shape in _UNCLEAR.items():
        if is_narrow and name in ("DDMMYY", "MMDDYY"):
            continue
        if all(re.fullmatch(shape, text) for text in texts):
            return name
    return None


def day_comes_first(text: str) -> bool | None:
    """True for 25/12/2019, False for 12/25/2019, and None if the text does not tell."""
    match = _YEAR_LAST.fullmatch(text)
    if match and (int(match[1]) > 12) != (int(match[2]) > 12):
        return int(match[1]) > 12
    return None


def is_ambiguous(text: str) -> bool:
    match = _YEAR_LAST.fullmatch(text)
    return match is not None and 12 >= int(match[1]) != int(match[2]) <= 12


def short_year(text: str) -> int | None:
    """45 for 1/25/45, and None if the year is written in full."""
    match = _YEAR_LAST.fullmatch(text) or _NAMED_SHORT.fullmatch(text)
    return int(match["year"]) if match and len(match["year"]) == 2 else None


def last_year_of(texts: Collection[str]) -> int | None:
    """The year that ends the century of two-digit years: this one, or None if that is in doubt.

    Documents are not from the future. But years such as 15 to 35, which run through the present,
    may belong to either century, and 19/03/25 may have its year first.
    """
    now = datetime.now(UTC).year
    short = {text: year for text in texts if (year := short_year(text)) is not None}
    years = sorted({_year(str(year), now) for year in short.values()})
    if not years:
        return now
    steps = [later - earlier for earlier, later in pairwise(years)]
    if max(steps, default=0) >= years[0] + 100 - years[-1]:
        return None
    firsts = {int(match[1]) for text in short if (match := _YEAR_LAST.fullmatch(text))}
    could_be_years = bool(firsts) and 12 < max(firsts) <= now % 100 and len(firsts) < len(years)
    return None if could_be_years and max(short.values()) <= 31 else now


def _year(digits: str, last_year: int) -> int:
    return int(digits) if len(digits) == 4 else last_year - (last_year - int(digits)) % 100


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


def to_days(text: str, dayfirst: bool, last_year: int = 2000) -> float:
    """Days since 1970, or NaN. A month or a quarter stands for its first day."""
    if not math.isnan(days := iso_days(text)):
        return days
    with suppress(ValueError, OverflowError):
        if match := _COMPACT.fullmatch(text):
            year, month, day, hour, minute, second = map(int, match.groups("0"))
            start, rest = datetime(year, month, day if match[3] else 1, hour, minute, second), ""
        elif match := _YEAR_FIRST.fullmatch(text):
            start, rest = datetime(int(match[1]), int(match[2]), int(match[3])), match["time"]
        elif match := _YEAR_LAST.fullmatch(text):
            day, month = map(int, match.group(1, 2) if dayfirst else match.group(2, 1))
            start, rest = datetime(_year(match[3], last_year), month, day), match["time"]
        elif match := _YEAR_MONTH.fullmatch(text) or _MONTH_YEAR.fullmatch(text):
            start, rest = datetime(int(match["year"]), int(match["month"]), 1), ""
        elif match := _QUARTER.fullmatch(text):
            start, rest = datetime(int(match["year"]), 3 * int(match["quarter"]) - 2, 1), ""
        elif match := _NAMED_SHORT.fullmatch(text):
            start = datetime(1970, 1, 1)
            rest = f"{match['date']}{_year(match['year'], last_year)}{match['time'] or ''}"
        elif _NAMED.fullmatch(text):
            start, rest = datetime(1970, 1, 1), text
        else:
            return math.nan
        # dateutil would read GMT+3 as three hours behind.
        rest = re.sub(r"(GMT|UTC|Z) ?(?=[-+]\d)", "", (rest or "").upper())
        return _days(parser.parse(rest, default=start, tzinfos=_offset) if rest else start)
    return math.nan
