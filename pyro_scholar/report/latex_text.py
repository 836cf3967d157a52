"""Any text as LaTeX that prints it, and runs none of it."""

from __future__ import annotations

import re
import unicodedata

import regex

# The default fonts have these in mathematics only.
_MATHS = {
    "−": "-",
    "×": r"\times",
    "≤": r"\leq",
    "≥": r"\geq",
    "≠": r"\neq",
    "≈": r"\approx",
    "∞": r"\infty",
    "′": "'",
}
_GREEK = {
    letter: "\\" + unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    for letter in "αβγδεζηθικλμνξπρστυφχψω"
}
_GREEK |= {letter: "\\" + _GREEK[letter.lower()][1:].title() for letter in "ΓΔΘΛΞΠΣΦΨΩ"}
_ESCAPES = str.maketrans(
    {sign: "\\" + sign for sign in "&%$#_{}"}
    # At the start of a row, a bracket or a star would belong to the \\ before it.
    | {sign: "{" + sign + "}" for sign in "[]*"}
    | {chr(code): " " for code in (*range(32), *range(127, 160), 0x2028, 0x2029)}
    | {sign: f"${command}$" for sign, command in _MATHS.items()}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
    }
)
_OPENING_QUOTE = re.compile(r"(?<![^\s(])'(?=\w)")
# A symbol, as in "α = 0.05". The letters of a Greek word are left to the document's font.
_LONE_GREEK = regex.compile(rf"(?<!\p{{Greek}}|\\-)[{''.join(_GREEK)}](?!\p{{Greek}})")
_PIECE = regex.compile(r"\X{1,4}")  # letters, between the places where a long word may break


def escape(text: str, room: int | None = None) -> str:
    """A word of more than `room` characters may break, since it would run into the next column."""
    text = _OPENING_QUOTE.sub("‘", unicodedata.normalize("NFC", text))
    words = []
    for word in text.split(" "):
        pieces = _PIECE.findall(word) if room and len(word) > room else [word]
        words.append(r"\-".join(piece.translate(_ESCAPES) for piece in pieces))
    text = _LONE_GREEK.sub(lambda letter: f"${_GREEK[letter[0]]}$", " ".join(words))
    return re.sub("-(?=-)", "-{}", text)  # an empty group keeps two hyphens from joining
