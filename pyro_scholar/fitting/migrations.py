"""From what an earlier release stored to what this one would have. See docs/format.md."""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pyro_scholar.analysis.fitted import Fitted
from pyro_scholar.analysis.state import FitState
from pyro_scholar.analysis.topics.profiles import Profiles
from pyro_scholar.analysis.topics.words import predicted_words
from pyro_scholar.core.recipe import Recipe
from pyro_scholar.fitting.coding_migrations import migrate_coding

FORMAT = 3
_RENAMED_IN_2 = {
    ".from_hints.weight": ".from_regressions.weight",
    ".hint_scores": ".regression_scores",
}


def migrate_index(state: dict[str, Any], has_profiles: bool) -> dict[str, Any]:
    settings = state["settings"]
    if state["model"].get("name") == "embeddings" and settings["model_options"]:
        # It chose the loss of training. The weights mean the same either way.
        settings["model_options"].pop("normalise", None)
    if state["format"] < 3:
        migrate_coding(state)
        settings |= {"cluster": None, "weights": None}
        state |= {"usual_fit": [], "updates": []}
        state["account"] = {"rows_read": None, "left_out": []}
        # Format 1 had neither profiles nor the defaults that rest on them, and format 2 may have
        # saved such a model again.
        state["scale"] = "tokens" if has_profiles else "theta"
        state["ranking"] = "typical" if has_profiles else "weight"
        state = {"read_options": None, "merged": {}, "junk": [], "topic_labels": {}} | state
    return state


def migrate_weights(version: int, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    if version < 2 and any(name.endswith(".hint_scores") for name in tensors):
        names = {name: name for name in tensors} | {"schema.hints": "schema.label_regressions"}
        for old, new in _RENAMED_IN_2.items():
            names |= {name: name.removesuffix(old) + new for name in tensors if name.endswith(old)}
        tensors = {names[name]: tensor for name, tensor in tensors.items()}
    if version < 3:
        if "schema.label_regressions" in tensors:  # `fit_weights` puts them into the guide
            tensors["label_regressions"] = tensors.pop("schema.label_regressions")
        tensors["seen"] = tensors.pop("schema.supervised", torch.empty(0, dtype=torch.int64))
        rates = tensors.get("profiles.rates", torch.empty(0, 0))
        mixture = tensors.get("profiles.mixture", torch.empty(0, 0))
        profiles = Profiles.without_documents(rates.numpy(), mixture.numpy())
        tensors |= {f"profiles.{n}": torch.tensor(a) for n, a in profiles._asdict().items()}
    return tensors


def migrate_state(state: FitState) -> FitState:
    """Format 1 has no word rates of the topics' documents, so those that it predicts stand in."""
    if state.profiles.rates.size:
        return state
    predicted = predicted_words(Fitted(state)).astype("float32")
    return replace(state, profiles=Profiles.without_documents(predicted, predicted))


class EarlierSearch(NamedTuple):
    """What a search that an earlier release began goes on with."""

    format: int
    vectorizer: dict[str, Any]
    runs: list[Path]


def find_earlier_search(folder: Path) -> EarlierSearch | None:
    indexes = {}
    for path in sorted(folder.glob("*/model.json")):
        with suppress(ValueError, KeyError, TypeError):  # a damaged run is named when it is loaded
            state = json.loads(path.read_bytes())
            if state["format"] < 3:
                indexes[path.parent] = state
    if not indexes:
        return None
    oldest = min(indexes.values(), key=lambda state: state["format"])
    migrate_coding(oldest)
    return EarlierSearch(oldest["format"], oldest["vectorizer"], list(indexes))


def migrate_identity(saved: dict[str, Any], ours: dict[str, Any]) -> dict[str, Any]:
    """A search's record of its settings. What it did not record is taken to be the same."""
    same = Recipe(**saved["recipe"]) == Recipe(**ours["recipe"])
    saved = saved | {"recipe": ours["recipe"] if same else None}
    saved["preprocessing"] = {"stem": None, "keep": []} | saved["preprocessing"]
    lists = [each["preprocessing"]["stop_words"] for each in (saved, ours)]
    if lists == ["english", "auto"]:  # the default, then and now
        saved["preprocessing"]["stop_words"] = "auto"
    for label, family in (saved["labels"] or {}).items():
        now = (ours["labels"] or {}).get(label)
        if isinstance(family, dict) and isinstance(now, dict):
            saved["labels"][label] = now | family
    return saved
