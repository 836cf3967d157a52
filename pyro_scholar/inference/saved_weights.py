"""The contract's rules for weights: each is trained and saved, and no constant is trained."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pyro.nn import PyroModule
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from pyro_scholar.core.sites import Sites
from pyro_scholar.errors import InputError
from pyro_scholar.inference.pair import Pair


class ContractError(InputError):
    """A model or guide that breaks the contract. The message names the site and the remedy."""


def check_frozen(owner: nn.Module, kind: str) -> None:
    """Call this before any trace, since Pyro unfreezes a PyroModule's parameter on first use."""
    for prefix, module in owner.named_modules():
        for name, parameter in module.named_parameters(prefix, recurse=False):
            if isinstance(module, PyroModule) and not parameter.requires_grad:
                raise ContractError(
                    f"The {kind}'s parameter {name!r} is frozen, but Pyro would train it all the "
                    "same. Make it a constant with nn.Buffer(...)."
                )


def check_parameters(sites: Sites, owner: nn.Module, kind: str) -> None:
    owned = {id(parameter) for parameter in owner.parameters()}
    for name, site in sites.items():
        if site["type"] == "param" and id(site["value"].unconstrained()) not in owned:
            raise ContractError(
                f"The {kind}'s parameter {name!r} is a bare pyro.param, so it would not be saved. "
                f"Make it an attribute in __init__: self.{name} = nn.Parameter(...), or a "
                "PyroParam if it is constrained."
            )


def check_names(pair: Pair) -> None:
    """Pyro knows a parameter by its name alone, so two of one name would be taken for one."""
    model, guide = (
        dict(module.named_parameters(module._pyro_name)) for module in (pair.model, pair.guide)
    )
    for name in model.keys() & guide.keys():
        if model[name] is not guide[name]:
            raise ContractError(
                f"The model and the guide both have a parameter {name!r}. Begin the guide's "
                '__init__ with super().__init__(name="guide").'
            )


@contextmanager
def only_saved(model: nn.Module) -> Iterator[None]:
    """Refuse a model that, within this block, computes with a tensor that saving would miss."""
    plain = {
        id(value): f"{prefix}.{name}".lstrip(".")
        for prefix, module in model.named_modules()
        for name, value in vars(module).items()
        if isinstance(value, Tensor)
    }
    registered = {id(tensor) for tensor in (*model.parameters(), *model.buffers())}
    with _Operands() as operands:
        yield
    for tensor in (tensor for tensor in operands.seen if id(tensor) not in registered):
        if name := plain.get(id(tensor)):
            raise ContractError(
                f"The model's attribute {name!r} is a plain tensor, so it would be neither trained "
                "nor saved. Wrap a constant in nn.Buffer(...), and a weight in nn.Parameter(...)."
            )
        if isinstance(tensor, nn.Parameter):
            raise ContractError(
                f"The model uses a weight of the shape {tuple(tensor.shape)} that is none of its "
                "attributes, so it would be neither trained nor saved. Make it in __init__, and "
                "keep several in an nn.ModuleList or nn.ParameterList, not in a list."
            )


class _Operands(TorchFunctionMode):
    """Note every tensor that torch computes with. Reading its shape does not count."""

    def __init__(self) -> None:
        self.seen: list[Tensor] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if isinstance(result, Tensor) or type(result) in (tuple, list, float):
            for operand in (*args, *(kwargs or {}).values()):
                parts = operand if isinstance(operand, list | tuple) else [operand]
                self.seen += [part for part in parts if isinstance(part, Tensor)]
        return result
