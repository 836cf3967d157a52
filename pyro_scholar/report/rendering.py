"""A template as one HTML file that can load nothing, and run no script but its own."""

from __future__ import annotations

import base64
import hashlib
import math
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files
from typing import Any

from pyro_scholar.analysis import views
from pyro_scholar.analysis.topics.sides import PER


def render(template: str, scripts: Sequence[str], context: Mapping[str, Any]) -> bytes:
    import jinja2  # only a page needs it

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pyro_scholar.report"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": number, "p_value": p_value, "ratio": ratio}
    environment.filters |= {"shorten": views.shorten, "direction": direction, "rate": views.rate}
    environment.globals |= {"size": views.size, "per": f"{PER:,}"}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    environment.globals |= context
    for kind, names in (("style", ["page.css"]), ("script", ["common.js", *scripts])):
        folder = files("pyro_scholar.report") / "templates"
        text = "\n".join((folder / name).read_text(encoding="utf-8") for name in names)
        # The page's policy admits these two by their hashes, and nothing else.
        digest = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
        environment.globals |= {kind: text, f"{kind}_hash": digest}
    # A text may hold half of a surrogate pair, which UTF-8 cannot.
    return environment.get_template(template).render().encode(errors="replace")


def number(value: float, spec: str = ",") -> str:
    return format(value, spec).replace("-", "−") if math.isfinite(value) else "–"


def direction(words: Iterable[str]) -> str:
    """That of most of the words' letters."""
    kinds = Counter(map(unicodedata.bidirectional, "".join(words)))
    return "rtl" if kinds["R"] + kinds["AL"] > kinds["L"] else "ltr"


def ratio(value: float) -> str:
    return ">999" if value > 999 else number(value, ".1f" if value < 100 else ".0f")


def p_value(value: float) -> str:
    return "<0.001" if value < 0.001 else number(value, ".3f")
