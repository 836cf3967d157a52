"""Records by which a checkpoint or a saved model knows the settings and code that made it."""

from __future__ import annotations

import hashlib
import inspect
import json
import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import joblib
import numpy as np
import pandas as pd
import torch
from scipy import sparse

from pyro_scholar.analysis.state import FitState
from pyro_scholar.core.sites import is_deterministic, is_per_document
from pyro_scholar.errors import InputError, listing
from pyro_scholar.fitting import definitions
from pyro_scholar.fitting.settings import STORY

SENTENCE = "The Cats' well-known e-mails weren't sent in 2024, Señor #1: 東京 <b>a_b</b>!"


def course_of_training(state: FitState) -> str:
    """A hash of all that decides it: the data, the settings, the code and every constant."""
    origin, names = state.origin, (*STORY, "model_options", "guide_options", "random_state")
    decisive = vars(origin) | {
        "choice": None,
        "settings": [origin.settings[name] for name in names],
    }
    constants = [state.schema.tensors, dict(state.model.named_buffers())]
    text = json.dumps(contents([decisive, state.schema.to_json(), constants]))
    return hashlib.sha256(text.encode()).hexdigest()


def contents(value: Any, depth: int = 12) -> Any:
    """Any value as JSON that is the same in every process. A repr would leave much of it out."""
    inner = partial(contents, depth=depth - 1)
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if np.isfinite(value) else repr(value)
    if isinstance(value, torch.Tensor):
        value = value.to_dense().numpy(force=True)
    if isinstance(value, np.ndarray | pd.DataFrame | pd.Series | pd.Index) or sparse.issparse(
        value
    ):
        return joblib.hash(value)
    if isinstance(value, type):
        return definitions.describe("class", value)["sha256"]
    if depth and isinstance(value, Mapping):
        return {str(key): inner(each) for key, each in value.items()}
    if depth and isinstance(value, list | tuple):
        return list(map(inner, value))
    if depth and isinstance(value, set | frozenset):
        return sorted(map(inner, value), key=str)
    if depth and inspect.isfunction(value):
        closed = inspect.getclosurevars(value).nonlocals
        return [value.__name__, inner([value.__defaults__, closed, value.__code__.co_names])]
    if depth and getattr(value, "__dict__", None) and not inspect.ismodule(value):
        return [inner(type(value)), inner(vars(value))]
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))


def behaviour(state: FitState) -> dict[str, Any]:
    """What the user's own code does with made-up documents.

    Its source leaves out its arguments, the values it closes over and the code it imports.
    """
    schema, tokenizer = state.schema, state.vectorizer.tokenizer
    counts = sparse.csr_matrix(np.arange(2 * schema.n_words).reshape(2, -1) % 7 % 3)
    batch = schema.blank(counts).batch()
    found: dict[str, Any] = {}
    with state.pair.isolated(), torch.no_grad():
        for name, site in state.pair.read(batch)[0].items():
            if name == "theta":
                found[name] = site["value"][:, :8].flatten().tolist()
            elif site["is_observed"] and is_per_document(site) and not is_deterministic(site):
                found[name] = site["fn"].log_prob(site["value"]).nan_to_num().flatten().tolist()
    if tokenizer is not None:
        found["tokenizer"] = list(
            map(str, tokenizer(" ".join([SENTENCE, *schema.vocabulary[:20]])))
        )
    return found


def check_behaviour(state: FitState, saved: Mapping[str, Any]) -> None:
    now = behaviour(state)
    if saved.get("tokenizer", now.get("tokenizer")) != now.get("tokenizer"):
        raise InputError("This is not the tokenizer that was fitted: it cuts texts in another way.")
    sites = [name for name in saved if name != "tokenizer"]
    if changed := [n for n in sites if not np.allclose(now.get(n, np.nan), saved[n], 1e-3, 1e-3)]:
        raise InputError(
            f"The code that you named gives other numbers at {listing(changed)} than it did when "
            "the model was saved. An argument, a value or an import that it uses has changed."
        )
