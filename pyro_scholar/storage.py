"""Saved models: a folder with `model.json` and one safetensors file. See docs/format.md."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import safetensors.torch
import torch
from scipy import sparse

from pyro_scholar import definitions
from pyro_scholar.analysis.fitted import Fitted
from pyro_scholar.analysis.verdict import Verdict
from pyro_scholar.data.schema import Schema
from pyro_scholar.data.vectorizer import Preprocessing, Vectorizer
from pyro_scholar.errors import InputError
from pyro_scholar.families import BY_NAME
from pyro_scholar.files import write_atomically
from pyro_scholar.fitting import build_pair
from pyro_scholar.inference.contract import check_guide
from pyro_scholar.inference.pair import Pair, isolated
from pyro_scholar.parts.labels import as_family, as_mapping
from pyro_scholar.recipe import Recipe

if TYPE_CHECKING:
    from pyro_scholar.estimator import Scholar

FORMAT = 1
INDEX = "model.json"


def save(fit: Fitted, folder: str | os.PathLike[str]) -> None:
    """Write the model to a folder. One that is already there stays whole until this one is."""
    folder = Path(folder).expanduser()
    tensors = Pair(fit.model_, fit.guide_).modules.state_dict()
    tensors |= {f"schema.{name}": tensor for name, tensor in fit.schema_.tensors.items()}
    tensors["history"] = torch.tensor(fit.history_.to_numpy())
    weights = safetensors.torch.save(
        {n: t.detach().cpu().contiguous().clone() for n, t in tensors.items()}
    )
    digest = hashlib.sha256(weights).hexdigest()
    scoring = ("refine_steps", "missing_covariates", "unseen_levels")  # these act after the fit too
    settings = fit._origin["settings"] | {name: getattr(fit, name) for name in scoring}
    state = {"format": FORMAT, **fit._origin} | {
        "settings": settings_to_json(settings),
        "topic_names": fit.topic_names_,
        "verdict": dataclasses.asdict(fit.verdict_),
        "history": list(fit.history_.columns),
        "schema": fit.schema_.to_json(),
        "vectorizer": fit._vectorizer.to_json(),
        "weights_sha256": digest,
    }
    state = json.loads(json.dumps(state, default=_plain))
    index = json.dumps(state | {"sha256": _checksum(state)}, indent=1)
    # The weights are named by their hash, so replacing the index is the one step that commits.
    write_atomically(folder / _weights_name(digest), weights)
    write_atomically(folder / INDEX, index.encode())
    for stale in folder.glob("weights-*.safetensors"):
        if stale.name != _weights_name(digest):
            stale.unlink(missing_ok=True)


def restore(
    fit: Scholar,
    folder: str | os.PathLike[str],
    model: Any,
    guide: Any,
    families: Mapping[str, Any],
    tokenizer: Any,
) -> None:
    """Give an estimator the settings and the fitted state of a saved one."""
    state, tensors = _read(Path(folder).expanduser())
    classes = {
        "model": definitions.recall("model", state["model"], model),
        "guide": definitions.recall("guide", state["guide"], guide),
    }
    settings = _settings_from_json(state["settings"], families, tokenizer)
    settings |= {kind: state[kind].get("name", found) for kind, found in classes.items()}
    fit.set_params(**settings)
    fit._vectorizer = Vectorizer.from_json(state["vectorizer"], tokenizer)
    history = tensors.pop("history").numpy()
    constants = {
        n.removeprefix("schema."): tensors.pop(n) for n in list(tensors) if n.startswith("schema.")
    }
    schema = Schema.from_json(state["schema"], fit._vectorizer.vocabulary, constants)
    with isolated():
        pair = build_pair(fit, schema, classes["model"], classes["guide"])
        check_guide(pair, schema.blank(sparse.csr_matrix((2, schema.n_words))))
        try:
            pair.modules.load_state_dict(tensors)
        except RuntimeError as error:
            raise InputError(f"The saved weights do not fit the model and guide: {error}") from None
    fit.model_, fit.guide_, fit.schema_ = pair.model, pair.guide, schema
    fit.history_ = pd.DataFrame(history, columns=state["history"]).rename_axis("step")
    fit.verdict_, fit.topic_names_ = Verdict(**state["verdict"]), state["topic_names"]
    fit.corpus_ = fit._counts = None
    kept = ("model", "guide", "text_column", "id_column", "data_sha256", "versions")
    fit._origin = {"settings": settings} | {key: state[key] for key in kept}


def settings_to_json(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The estimator's settings as plain values. Code is described, never stored to be run."""
    plain = {k: value for k, value in settings.items() if k not in ("model", "guide", "device")}
    if plain["labels"] is not None:
        labels = as_mapping(plain["labels"])
        plain["labels"] = {name: _family_to_json(family) for name, family in labels.items()}
    if isinstance(plain["recipe"], Recipe):
        plain["recipe"] = dataclasses.asdict(plain["recipe"])
    if plain["preprocessing"] is not None:
        plain["preprocessing"] = vars(plain["preprocessing"]) | {"tokenizer": None}
    if isinstance(plain["word_vectors"], Mapping):  # the vectors that were used are in the weights
        plain["word_vectors"] = "(a mapping)"
    for name in ("model_options", "guide_options"):
        if json.dumps(plain[name], default=_plain) and _has_other_keys(plain[name]):
            raise InputError(f"To be saved, the dicts in {name}= must have strings as keys.")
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
        settings["recipe"] = Recipe(**saved["recipe"])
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
    return definitions.describe("family", type(family))


def _family_from_json(label: str, saved: Any, named: Any) -> Any:
    if not isinstance(saved, dict):
        return saved
    if "name" in saved:
        return BY_NAME[saved["name"]](**saved["options"])
    if named is None:
        raise InputError(
            f"The label {label!r} has a custom family, {saved['class']}, and loading never runs "
            f"stored code. Name it: load(folder, families={{{label!r}: {saved['class']}()}})."
        )
    definitions.check_same("family", saved, type(as_family(named)))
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
    return state, safetensors.torch.load(weights)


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
