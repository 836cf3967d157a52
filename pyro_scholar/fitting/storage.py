"""Saved models: a folder with `model.json` and one safetensors file. See docs/format.md."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors.torch
import torch
from scipy import sparse

from pyro_scholar.analysis.account import without_names
from pyro_scholar.analysis.fitted import SCORING, Fitted
from pyro_scholar.analysis.labels.explanations import label_estimates
from pyro_scholar.analysis.state import FitState, Origin, RecipeChoice
from pyro_scholar.analysis.topics.profiles import Profiles
from pyro_scholar.analysis.topics.topic_count import TopicCount
from pyro_scholar.analysis.verdict import Verdict
from pyro_scholar.core.files import claimed, write_atomically
from pyro_scholar.core.recipe import Recipe
from pyro_scholar.data.account import Account
from pyro_scholar.data.text.vectorizer import Preprocessing, Vectorizer
from pyro_scholar.errors import InputError, Option
from pyro_scholar.families import BY_NAME
from pyro_scholar.fitting import definitions
from pyro_scholar.fitting.build import build_pair
from pyro_scholar.fitting.choice import as_recipe, name_of
from pyro_scholar.fitting.identity import behaviour, check_behaviour, contents
from pyro_scholar.fitting.migrations import (
    FORMAT,
    migrate_index,
    migrate_state,
    migrate_weights,
)
from pyro_scholar.fitting.settings import Settings
from pyro_scholar.fitting.weight_migrations import fit_weights
from pyro_scholar.inference.contract import check_guide
from pyro_scholar.inference.pair import isolated
from pyro_scholar.parts.labels import as_family, as_mapping
from pyro_scholar.parts.schema import Schema

INDEX = "model.json"


def save(fit: Fitted, folder: str | os.PathLike[str]) -> None:
    """Write the model to a folder. One that is already there stays whole until this one is.

    No other file is touched, and a `model.json` that is not a saved model's is refused.
    """
    check_place(folder := Path(folder).expanduser())
    tensors = fit.state_.pair.modules.state_dict()
    tensors |= {f"schema.{name}": tensor for name, tensor in fit.schema_.tensors.items()}
    tensors |= {f"profiles.{n}": torch.tensor(a) for n, a in fit.state_.profiles._asdict().items()}
    tensors |= {f"draws.{name}": tensor for name, tensor in fit.state_.draws.items()}
    tensors["seen"] = torch.tensor(fit.state_.seen)
    tensors["history"] = torch.tensor(fit.history_.to_numpy())
    weights = safetensors.torch.save(
        {n: t.detach().cpu().contiguous().clone() for n, t in tensors.items()}
    )
    digest = hashlib.sha256(weights).hexdigest()
    origin = fit.state_.origin
    settings = origin.settings | {name: getattr(fit, name) for name in SCORING}
    settings = settings_to_json(settings)
    state = {"format": FORMAT, **vars(origin)} | {
        "settings": settings,
        "behaviour": behaviour(fit.state_) if _has_own_code(fit.state_, settings) else None,
        "topic_names": fit.topic_names_,
        "merged": fit.state_.merged,
        "junk": fit.state_.junk,
        "usual_fit": fit.state_.usual_fit,
        "updates": fit.state_.updates,
        "scale": fit.state_.scale,
        "ranking": fit.state_.ranking,
        "topic_labels": without_documents(fit).topic_labels,
        "account": dataclasses.asdict(without_names(fit.state_.account)),
        "verdict": dataclasses.asdict(fit.verdict_),
        "topic_count": fit.state_.topic_count and dataclasses.asdict(fit.state_.topic_count),
        "history": list(fit.history_.columns),
        "schema": fit.schema_.to_json(),
        "vectorizer": fit.state_.vectorizer.to_json(),
        "weights_sha256": digest,
    }
    state = json.loads(json.dumps(state, default=_plain))
    index = json.dumps(state | {"sha256": _checksum(state)}, indent=1)
    with claimed(folder, is_folder=True, wait=True):
        # The weights are named by their hash, so replacing the index is the one step that commits.
        earlier = next(folder.glob(_weights_name("?" * 12)), None)
        write_atomically(folder / _weights_name(digest), weights, like=earlier)
        write_atomically(folder / INDEX, index.encode())
        for stale in folder.glob(_weights_name("?" * 12)):
            if stale.name != _weights_name(digest) and _is_named_by_hash(stale):
                stale.unlink()


def without_documents(fit: Fitted) -> FitState:
    """What is saved or pickled: no text and no metadata, but what `topic_labels` made of them."""
    state = fit.state_
    if state.corpus is None:
        return state
    outcomes = state.schema.outcomes
    estimates = label_estimates(fit, None, list(outcomes.values())) if outcomes else []
    topic_labels = {name: each.tolist() for name, each in zip(outcomes, estimates, strict=True)}
    account = without_names(state.account)
    return dataclasses.replace(
        state, corpus=None, counts=None, part=None, account=account, topic_labels=topic_labels
    )


def check_place(folder: Path) -> None:
    if (index := folder / INDEX).exists():
        with index.open("rb") as file:  # by its start, so that one that was cut short is ours too
            if not re.match(rb'\{\s*"format": \d+,\s*"settings"', file.read(100)):
                raise InputError(
                    f"{str(index)!r} is not a model that pyro-scholar saved, so it is not "
                    "replaced. Choose another folder."
                )


def _is_named_by_hash(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return path.name == _weights_name(hashlib.file_digest(file, "sha256").hexdigest())
    return False


def restore(
    folder: str | os.PathLike[str],
    model: Any,
    guide: Any,
    families: Mapping[str, Any],
    tokenizer: Any,
    device: str,
) -> FitState:
    saved, tensors = _read(Path(folder).expanduser())
    classes = {
        "model": definitions.recall("model", saved["model"], model),
        "guide": definitions.recall("guide", saved["guide"], guide),
    }
    settings = _settings_from_json(saved["settings"], families, tokenizer)
    settings["device"] = device
    settings |= {kind: saved[kind].get("name", found) for kind, found in classes.items()}
    vectorizer = Vectorizer.from_json(saved["vectorizer"], tokenizer)
    history = pd.DataFrame(tensors.pop("history").numpy(), columns=saved["history"])
    profiles = [tensors.pop(f"profiles.{name}").numpy().copy() for name in Profiles._fields]
    seen = tensors.pop("seen").numpy().copy()
    drawn = [name for name in tensors if name.startswith("draws.")]
    draws = {name.removeprefix("draws."): tensors.pop(name).clone() for name in drawn}
    constants = {
        n.removeprefix("schema."): tensors.pop(n) for n in list(tensors) if n.startswith("schema.")
    }
    with isolated(dtype=constants["word_counts"].dtype):
        constants = {name: tensor.clone() for name, tensor in constants.items()}
        schema = Schema.from_json(saved["schema"], vectorizer.vocabulary, constants)
        pair = build_pair(Settings(**settings), schema, classes)
        check_guide(pair, schema.blank(sparse.csr_matrix((2, schema.n_words))))
        try:
            pair.modules.load_state_dict(fit_weights(pair, schema, tensors, saved["format"]))
        except RuntimeError as error:
            raise InputError(f"The saved weights do not fit the model and guide: {error}") from None
    schema.seal()
    saved["choice"] = RecipeChoice(*saved.get("choice") or name_of(settings["recipe"]))
    origin = {field.name: saved[field.name] for field in dataclasses.fields(Origin)}
    origin["settings"] = settings
    state = FitState(
        pair.model,
        pair.guide,
        schema,
        vectorizer,
        Origin(**origin),
        history.rename_axis("step"),
        Verdict(**saved["verdict"]),
        saved["topic_names"],
        account=Account.from_json(saved["account"]),
        profiles=Profiles(*profiles),
        seen=seen,
        usual_fit=saved["usual_fit"],
        updates=saved["updates"],
        topic_count=TopicCount.from_json(saved.get("topic_count")),
        draws=draws,
        **{name: saved[name] for name in ("scale", "ranking", "topic_labels", "merged", "junk")},
    )
    state = migrate_state(state)
    if saved.get("behaviour"):
        check_behaviour(state, saved["behaviour"])
    return state


def restore_like(settings: Settings, place: Path) -> FitState:
    """Open a saved model, with whatever code of the user's own the settings have."""
    tokenizer = (settings.preprocessing or Preprocessing()).tokenizer
    families = as_mapping(settings.labels)
    return restore(place, settings.model, settings.guide, families, tokenizer, settings.device)


def has_same_origin(first: FitState, second: FitState) -> bool:
    """Whether training would make the same of both."""

    def decisive(state: FitState) -> Origin:
        unread = {"verbose": False, "cluster": None, "weights": None}
        settings = settings_to_json(state.origin.settings | unread)
        return dataclasses.replace(state.origin, settings=settings, versions={})

    has_same_words = first.schema.vocabulary == second.schema.vocabulary
    return has_same_words and decisive(first) == decisive(second)


def _has_own_code(state: FitState, settings: Mapping[str, Any]) -> bool:
    used = [state.origin.model, state.origin.guide, *(settings["labels"] or {}).values()]
    own = any(isinstance(each, dict) and "class" in each for each in used)
    return own or state.vectorizer.tokenizer is not None


def settings_to_json(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The estimator's settings as plain values. Code is described, never stored to be run."""
    plain = {k: value for k, value in settings.items() if k not in ("model", "guide", "device")}
    if plain["labels"] is not None:
        labels = as_mapping(plain["labels"])
        plain["labels"] = {name: _family_to_json(family) for name, family in labels.items()}
    if isinstance(plain["recipe"], Mapping):
        recipe = as_recipe(plain["recipe"])
        plain["recipe"] = {"auto": {name: getattr(recipe, name) for name in plain["recipe"]}}
    elif isinstance(plain["recipe"], Recipe):
        plain["recipe"] = dataclasses.asdict(plain["recipe"])
    if plain["preprocessing"] is not None:
        plain["preprocessing"] = vars(plain["preprocessing"]) | {"tokenizer": None}
    if isinstance(plain["word_vectors"], Mapping):  # the vectors that were used are in the weights
        plain["word_vectors"] = "(a mapping)"
    for name in ("model_options", "guide_options"):
        if json.dumps(plain[name], default=_plain) and _has_other_keys(plain[name]):
            raise InputError(
                "To be saved, the dicts in ", Option(name), " must have strings as keys."
            )
    return json.loads(json.dumps(plain, default=_plain))


def _settings_from_json(
    saved: Mapping[str, Any], families: Mapping[str, Any], tokenizer: Any
) -> dict[str, Any]:
    settings = dict(saved)
    if saved["labels"] is not None:
        settings["labels"] = {
            name: _family_from_json(name, family, families.get(name))
            for name, family in saved["labels"].items()
        }
    if isinstance(saved["recipe"], dict):
        recipe = saved["recipe"]
        settings["recipe"] = recipe["auto"] if "auto" in recipe else Recipe(**recipe)
    if saved["preprocessing"] is not None:
        settings["preprocessing"] = Preprocessing(
            **saved["preprocessing"] | {"tokenizer": tokenizer}
        )
    return settings


def _family_to_json(family: Any) -> Any:
    if family is None or isinstance(family, str):
        return family
    family = as_family(family)
    for name, builtin in BY_NAME.items():
        if type(family) is builtin:
            return {"name": name, "options": vars(family)}
    return definitions.describe("family", type(family)) | {"options": contents(vars(family))}


def _family_from_json(label: str, saved: Any, named: Any) -> Any:
    if not isinstance(saved, dict):
        return saved
    if "name" in saved:
        return BY_NAME[saved["name"]](**saved["options"])
    if named is None:
        problem = f"The label {label!r} has a custom family, {saved['class']}, and loading never"
        python = f"load(folder, families={{{label!r}: {saved['class']}()}})"
        option = Option("family", f"{label}=FILE.py:{saved['class']}", python)
        raise InputError(problem, " runs stored code. Name it: ", option, ".")
    definitions.check_same("family", saved, type(as_family(named)))
    given = contents(vars(as_family(named)))
    # An attribute that only the fitted one has is a value that it cached as it ran.
    if differ := {k: v for k, v in saved.get("options", {}).items() if given.get(k, v) != v}:
        options = ", ".join(f"{key}={value!r:.60}" for key, value in differ.items())
        raise InputError(
            f"The family {saved['class']} of the label {label!r} was fitted with {options}, and "
            "this one differs. Make it with the same arguments."
        )
    return named


def _read(folder: Path) -> tuple[dict[str, Any], dict[str, torch.Tensor]]:
    if not (folder / INDEX).is_file():
        inside = (
            f" Did you mean {folder / 'model'}?" if (folder / "model" / INDEX).is_file() else ""
        )
        raise InputError(f"{folder} is not a saved model: it has no {INDEX}.{inside}")
    damaged = f"The model in {folder} is cut short or altered"
    try:
        state = json.loads((folder / INDEX).read_bytes())
        newer = state["format"] > FORMAT
    except (ValueError, KeyError, TypeError, RecursionError):
        raise InputError(f"{damaged}: {INDEX} cannot be read.") from None
    if newer:
        raise InputError(
            f"The model in {folder} has format {state['format']}, which is newer than this "
            f"version's {FORMAT}. Upgrade pyro-scholar."
        )
    if state.pop("sha256", None) != _checksum(state):
        raise InputError(f"{damaged}: {INDEX} does not match its checksum.")
    path = folder / Path(_weights_name(state["weights_sha256"])).name
    if not path.is_file():
        raise InputError(f"{damaged}: {path.name} is missing.")
    if hashlib.sha256(weights := path.read_bytes()).hexdigest() != state["weights_sha256"]:
        raise InputError(f"{damaged}: {path.name} does not match its checksum.")
    tensors = migrate_weights(state["format"], safetensors.torch.load(weights))
    return migrate_index(state, has_profiles=bool(tensors["profiles.rates"].numel())), tensors


def _weights_name(digest: str) -> str:
    return f"weights-{digest[:12]}.safetensors"


def _checksum(state: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(state).encode()).hexdigest()


def _has_other_keys(value: Any) -> bool:
    """JSON would turn a key such as 1 into "1" without a word."""
    if isinstance(value, dict):
        return any(not isinstance(k, str) or _has_other_keys(v) for k, v in value.items())
    return isinstance(value, list | tuple) and any(map(_has_other_keys, value))


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, range):
        return list(value)
    raise InputError(
        f"The setting {value!r:.60} cannot be saved. Use numbers, strings, lists and dicts."
    )
