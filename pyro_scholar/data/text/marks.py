"""Links, tags and marks that would cut a word into fragments, or give it a second spelling."""

import re
from collections.abc import Collection

import regex

KEPT = {
    "hashtags": r"(?<![\w&])[#＃](?=\d*+[\p{L}_])\w++",
    "handles": r"(?<![\w.])[@＠]\w++",
    "emoji": r"(?=[\p{Emoji_Presentation}\p{Extended_Pictographic}])(?![©®™](?!\ufe0f))\X",
}
# A host with a path, or one that ends as only hosts do.
BARE_LINK = regex.compile(
    r"""(?<![\w.@-])(?:[a-z0-9][a-z0-9-]*+\.)+
        (?: (?-i:[a-z]{2,6})/[\w#?][!-~]*+ | (?-i:com|org|net|edu|gov)(?:\.[a-z]{2})?\b/? )""",
    regex.IGNORECASE | regex.VERBOSE | regex.ASCII,
)
_INLINE_TAG = regex.compile(
    r"(?<=\w)(?:</?(?:b|i|u|em|strong|mark|span|wbr)(?:\s++[\w:-]++\s*+=[^<>]*+|\s*+/?)>)++(?=\p{Ll})"
)
_LINE_BREAK = regex.compile(
    r"(?<=\p{L}\p{Ll})[-‐\xad][ \t]*+\r?\n[ \t]*+(?=\p{Ll}{2})(?!(?:and|or|und|oder)\b)"
)
_INSIDE = regex.compile(
    r"""(?<=\p{L}{3}) (?:[:*_∗]|/-?) (?=[iI](?:n|nnen)\b)            # Kund:innen
      | (?<=\p{L}{3}) (?:[:*_∗]|/-?) (?=[iI]nnen\p{Ll})
      | (?<=\p{L}{3}) \( (?=innen\)\p{Ll}*+|in\))
      | (?<=\(innen|\(in) \) (?=\p{Ll})
      | (?<=\p{Ll}) [•.] (?=(?:e|ne|le|t?rice|euse)[•.]s\b)           # étudiant.e.s
      | (?<=\p{Ll}) [·‧⋅] (?=\p{Ll})                                 # étudiant·e·s
      | (?<=\p{Ll}[•.](?:e|ne|le|t?rice|euse)) [•.] (?=s\b)
      | (?<=[\p{Latin}\p{Cyrillic}\p{Greek}]) \u200b++ (?=\p{Ll})    # a zero-width space
      | (?<=(?i:[аеиоуыэюяіїє])) \u0301                               # stress
      | (?<=\p{Arabic}\p{Mn}*) [\u064b-\u0652]                       # optional vowels
      | (?<=\p{Hebrew}\p{Mn}*) [\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7]""",
    regex.VERBOSE,
)
# In ASCII text, each of `BARE_LINK` and `_INSIDE` needs one of these, which is far quicker to find.
SIGNS = re.compile(r"\.(?:[a-z]{2,6}/|com|org|net|edu|gov|s\b)|[:*_/(]-?[iI]n")


def rejoin(text: str) -> str:
    """Close the breaks that a tag or the end of a line puts in a word."""
    text = _INLINE_TAG.sub("", text) if "<" in text else text
    breaks = "-\n" in text or "-\r" in text or "- \n" in text or not text.isascii()
    return _LINE_BREAK.sub("", text) if breaks else text


def unmark(chunk: str) -> str:
    return _INSIDE.sub("", chunk)


def kept_pattern(kinds: Collection[str]) -> regex.Pattern[str] | None:
    """Its one group makes `split` give the kept parts at the odd places."""
    return regex.compile(f"({'|'.join(KEPT[kind] for kind in kinds)})") if kinds else None
