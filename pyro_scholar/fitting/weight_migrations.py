"""From a guide's weights as the releases saved them to those of today's modules.

A user's guide may keep a part under any name, so each part is found by its class.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from pyro_scholar.inference.pair import Pair
from pyro_scholar.parts.schema import Schema
from pyro_scholar.variational import Extras, LabelRegressions, PlannedGuide, StructuredHead

Weights = dict[str, Tensor]

# The default guide kept the exact recipe's posteriors apart from the others.
_MOVED = {"guide.structure.shared.": "guide.free.", "guide.structure.heads.": "guide.heads."}


def fit_weights(pair: Pair, schema: Schema, saved: Weights, version: int) -> Weights:
    """The state dict for this pair."""
    weights = dict(saved)
    is_planned = isinstance(pair.guide, PlannedGuide)
    if is_planned:
        _plan_as_saved(pair.guide, schema, saved)
    if version >= 3:
        return weights

    for old, new in _MOVED.items() if is_planned else ():
        weights = {name.replace(old, new, 1): tensor for name, tensor in weights.items()}
    regressions = weights.pop("label_regressions", None)
    for name, module in pair.modules.named_modules():
        if isinstance(module, Extras):
            _move_extras(weights, name, module)
        elif isinstance(module, StructuredHead) and f"{name}.evidence.weight" in weights:
            _split_head(weights, name, module)
        elif isinstance(module, LabelRegressions) and regressions is not None:
            weights[f"{name}.weights"] = regressions
    if is_planned:  # a head that a subclass never called was never built
        weights = pair.guide.heads.state_dict(prefix="guide.heads.") | weights
    return weights


def _plan_as_saved(guide: Any, schema: Schema, saved: Weights) -> None:
    """Under the exact recipe, the releases gave a subclass other heads than it gets now.

    They were diagonal if it had its own `document_posterior`, and otherwise read any column that
    it had asked for. Such a model keeps them when it is saved again.
    """
    plan = guide.plan.values()
    has_diagonal = any(f"guide.heads.{each.key}.evidence.weight" in saved for each in plan)
    is_diagonal = any(each.kind == "diagonal" for each in plan)
    n_saved = sum(".heads." in name and ".tables." in name for name in saved)
    n_tables = sum(".tables." in name for name in guide.heads.state_dict())
    if (has_diagonal and not is_diagonal) or n_saved > n_tables:
        guide.diagonal = has_diagonal
        guide.make_posteriors(schema)
        guide.eval()


def _move_extras(weights: Weights, path: str, extras: Extras) -> None:
    """They were the encoder's own."""
    encoder = path.removesuffix(".extras")
    for name, tensor in extras.state_dict().items():
        if f"{encoder}.{name}" in weights:
            weights[f"{path}.{name}"] = weights.pop(f"{encoder}.{name}")
        elif name == "embeddings":  # with zeros it reads no single word, as then
            weights[f"{path}.{name}"] = torch.zeros_like(tensor)


def _split_head(weights: Weights, path: str, head: StructuredHead) -> None:
    """One layer gave seven outputs for each number, whether or not the posterior used them."""
    for part in ("weight", "bias"):
        mean, gain, log_precision, *others = weights.pop(f"{path}.evidence.{part}").chunk(7)
        weights[f"{path}.head.evidence.{part}"] = torch.cat([mean, log_precision])
        weights[f"{path}.more.{part}"] = torch.cat([gain, *others][: head.n_more])
    weights[f"{path}.head.shortcut"] = weights.pop(f"{path}.shortcut").reshape(-1, head.size)
