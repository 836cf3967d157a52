"""A model with its guide, and the traces that every result is read from."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace

import pyro
import torch
from pyro import poutine
from pyro.nn import PyroModule
from pyro.poutine.guide import GuideMessenger
from pyro.poutine.util import prune_subsample_sites

from pyro_scholar.core.noise import fixed_draw
from pyro_scholar.core.objective import Weigh, weigh_latents
from pyro_scholar.core.recipe import Recipe
from pyro_scholar.core.sites import Sites
from pyro_scholar.data.batch import Batch

CPU = torch.device("cpu")
_LOCK = threading.RLock()


def reseed(seed: int, device: torch.device = CPU) -> None:
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(seed)


@contextmanager
def isolated(
    seed: int = 0, device: torch.device = CPU, dtype: torch.dtype | None = None
) -> Iterator[None]:
    """Run apart from the process's global state, and then give the caller's back.

    Pyro's handlers, its param store, its settings and torch's generator belong to the whole
    process, so one thread at a time is inside.
    """
    with (
        _LOCK,
        pyro.get_param_store().scope(),
        pyro.settings.context(module_local_params=False),
        pyro.validation_enabled(False),
        torch.inference_mode(False) if torch.is_inference_mode_enabled() else nullcontext(),
        torch.autocast(device.type, enabled=False) if device.type != "meta" else nullcontext(),
        torch.random.fork_rng(devices=[device] if device.type == "cuda" else []),
    ):
        before = torch.get_default_dtype()
        torch.set_default_dtype(dtype or before)
        try:
            reseed(seed, device)
            yield
        finally:
            torch.set_default_dtype(before)


@dataclass
class Pair:
    """A model and a guide, which is a messenger or any module that samples the same latents."""

    model: PyroModule
    guide: PyroModule

    @property
    def modules(self) -> torch.nn.ModuleDict:
        return torch.nn.ModuleDict({"model": self.model, "guide": self.guide})

    def isolated(self, seed: int = 0, device: torch.device = CPU) -> AbstractContextManager[None]:
        """Whatever the pair makes as it runs has the precision of its weights."""
        return isolated(seed, device, next(self.guide.parameters(), torch.empty(0)).dtype)

    def weigh(self, recipe: Recipe, batch: Batch) -> Weigh:
        """The handler under which the pair trains. Any batch will do."""
        return weigh_latents(recipe, self.read(replace(batch, progress=0.0))[0])

    def run(self, batch: Batch) -> tuple[Sites, Sites]:
        """The sample sites of the model and of the guide, for one draw from the guide."""
        if isinstance(self.guide, GuideMessenger):
            self.guide(batch)
            traces = self.guide.get_traces()
        else:
            guide_trace = poutine.trace(self.guide).get_trace(batch)
            model_trace = poutine.trace(poutine.replay(self.model, guide_trace)).get_trace(batch)
            traces = prune_subsample_sites(model_trace), prune_subsample_sites(guide_trace)
        model, guide = ({n: s for n, s in t.nodes.items() if s["type"] == "sample"} for t in traces)
        return model, guide

    def read(self, batch: Batch, draw: int | None = None) -> tuple[Sites, Sites]:
        """Run with no randomness, so that a document scores the same in any batch.

        Global latents sit at their posterior's centre. So do the documents' latents, unless
        `draw` numbers one of a fixed series of draws, whose noise all documents share.
        """
        with (
            self.isolated(draw or 0, batch.rows.device),
            torch.no_grad(),
            fixed_draw(draw, batch.rows.device),
        ):
            return self.run(batch)
