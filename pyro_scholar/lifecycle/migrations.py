"""From what an earlier release stored to what this one would have. See docs/format.md."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from torch import Tensor

from pyro_scholar.core.recipe import Recipe
from pyro_scholar.lifecycle.coding_migrations import migrate_coding, migrate_rules

FORMAT = 2
_RENAMED_IN_2 = {
    ".from_hints.weight": ".from_regressions.weight",
    ".hint_scores": ".regression_scores",
}


def migrate_index(state: dict[str, Any]) -> dict[str, Any]:
    if state["format"] < 2 and state["model"].get("name") == "embeddings":
        settings = state["settings"]
        settings["model_options"] = {"normalise": False} | (settings["model_options"] or {})
    migrate_coding(state)
    return state


def migrate_weights(version: int, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    if version >= 2 or not any(name.endswith(".hint_scores") for name in tensors):
        return tensors
    names = {name: name for name in tensors} | {"schema.hints": "schema.label_regressions"}
    for old, new in _RENAMED_IN_2.items():
        names |= {name: name.removesuffix(old) + new for name in tensors if name.endswith(old)}
    return {names[name]: tensor for name, tensor in tensors.items()}


def released_vectorizer(search: Path) -> dict[str, Any] | None:
    """That of a search's runs, if the first release saved any of them."""
    for path in sorted(search.glob("*/model.json")):
        with suppress(ValueError, KeyError, TypeError):  # a damaged run is named when it is loaded
            if (state := json.loads(path.read_bytes()))["format"] < 2:
                return migrate_rules(state["vectorizer"])
    return None


def migrate_identity(saved: dict[str, Any], ours: dict[str, Any]) -> dict[str, Any]:
    """A search's record of its settings. What it did not record is taken to be the same."""
    same = Recipe(**saved["recipe"]) == Recipe(**ours["recipe"])
    saved = saved | {"recipe": ours["recipe"] if same else None}
    saved["preprocessing"] = {"stem": None, "keep": []} | saved["preprocessing"]
    lists = [each["preprocessing"]["stop_words"] for each in (saved, ours)]
    if lists == ["english", "auto"]:  # the default, then and now. Other counts show in `data`.
        saved["preprocessing"]["stop_words"] = "auto"
    for label, family in (saved["labels"] or {}).items():
        now = (ours["labels"] or {}).get(label)
        if isinstance(family, dict) and isinstance(now, dict):
            saved["labels"][label] = now | family
    return saved
