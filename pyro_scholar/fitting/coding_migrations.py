"""How formats 1 and 2 coded texts and columns, in today's terms. See docs/format.md."""

from typing import Any

import numpy as np

from pyro_scholar.data.metadata.missing_codes import TAIL


def migrate_coding(state: dict[str, Any]) -> None:
    """Change a saved model's vectorizers and schema in place."""
    preprocessing = state["settings"]["preprocessing"] or {"stop_words": "english"}
    state["vectorizer"] = _migrate_rules(state["vectorizer"], preprocessing["stop_words"])
    for key, answer in state["schema"]["states"].items():
        if key.startswith("words."):
            answer["vectorizer"] = _migrate_rules(answer["vectorizer"])
        elif key.startswith("label."):
            answer.pop("doubt", None)
        elif key.startswith(("formula ", "category ", "group ", "number ")):
            for term in answer["terms"]:
                for factor in term["factors"]:
                    _migrate_factor(factor)


def _migrate_factor(factor: dict[str, Any]) -> None:
    if ends := factor.pop("ends", None):
        # Only the range was kept, so the tails are taken to be spread evenly over it.
        factor["tails"] = [[value, 1] for value in np.linspace(ends[0], ends[1], 2 * TAIL)]
    if factor["type"] == "Log":
        factor.update(type="Number", expression="log({})", steps=[["log", 0]])
        factor.update(mean=factor.pop("log_mean"), sd=factor.pop("log_sd"))


def _migrate_rules(rules: dict[str, Any], stop_words: Any = None) -> dict[str, Any]:
    """A vectorizer's rules. Any that it lacks get the value by which its texts were cut."""
    named = stop_words.lower().replace(" ", "").split("+") if isinstance(stop_words, str) else []
    earlier = {
        "segmenter": None,
        "entries": [],
        "keep": [],
        "stem": None,
        "repairs_words": rules.pop("mend", False),
        "stop_lists": named,
        "learned_stop_words": [],
        "languages": {},
    }
    return rules | {name: rule for name, rule in earlier.items() if name not in rules}
