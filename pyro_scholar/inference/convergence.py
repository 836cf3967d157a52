"""Whether the latents have stopped moving. A flat loss does not show that.

Each global latent's draws are noted as training makes them, and now and then theta for some
documents. Their averages over the last two fifths of the steps so far are compared, while the
rates are still full. The fifths grow with the run, so slower and slower drifts come to show.

Latents that are sampled after training are not watched: their draws do not rest on the guide.
"""

from __future__ import annotations

import torch
from pyro.distributions import Delta
from torch import Tensor, nn

from pyro_scholar.core.recipe import Recipe
from pyro_scholar.core.sites import Sites, is_latent, is_per_document
from pyro_scholar.data.batch import Batch
from pyro_scholar.inference.pair import Pair
from pyro_scholar.inference.reduced.split import find_sampled

BLOCK = 20  # steps that are summed together
EVERY = 100  # steps between comparisons
# Under a low rate, what has far to go moves as little as what has arrived. So the first comparison
# waits until each of the two rates, times the steps, has reached these.
PATIENCE = 12.0
NETWORK_PATIENCE = 2.4
NOTED = 256  # numbers of each site, which are enough for a root mean square
# Shares and point estimates have no posterior width to be measured by. They take this share of
# their own variation: over the documents, or over the site.
# On real text they never stop creeping, by up to 8% in each fifth of a run however long it is.
UNIT = 0.1


class Convergence(nn.Module):
    """Decides when training ends. It is a module, so that a checkpoint holds it.

    Attributes:
        last_noted: The step after which nothing more is noted. It is 0 with no tolerance.
        last_compared: The step of the last comparison so far.
        sums: For each block of steps, the sums of the noted numbers and of their squares.
    """

    def __init__(
        self, pair: Pair, batch: Batch, recipe: Recipe, steps: int, device: torch.device
    ) -> None:
        super().__init__()
        self.pair = pair
        self.batch = batch.to(device)
        self.recipe = recipe
        n_blocks = int(steps * (1 - recipe.decay)) // BLOCK if recipe.tolerance else 0
        self.last_step = nn.Buffer(torch.tensor(steps))
        self.last_noted = nn.Buffer(torch.tensor(n_blocks * BLOCK))
        self.last_compared = nn.Buffer(torch.tensor(0))
        self.places: dict[str, Tensor] = {}  # of the numbers that are noted, in each site
        self.points: set[str] = set()
        if n_blocks:
            model, guide = pair.read(batch)
            shared = [name for name, s in model.items() if is_latent(s) and not is_per_document(s)]
            if recipe.draws and recipe.is_exact:
                with pair.isolated():
                    sampled = find_sampled(pair, batch).shapes
                shared = [name for name in shared if name not in sampled]
            self.points = {name for name in shared if isinstance(guide[name]["fn"], Delta)}
            generator = torch.Generator().manual_seed(0)
            for name in (*shared, "theta"):
                order = torch.randperm(model[name]["value"].numel(), generator=generator)
                self.places[name] = order[:NOTED].clone()
        self.sizes = [len(places) for places in self.places.values()]
        self.sums = nn.Buffer(torch.zeros(n_blocks, 2, sum(self.sizes)).double())

    @property
    def end(self) -> int:
        return int(self.last_step)

    def note(self, step: int, sites: Sites) -> bool:
        """Take in a step's sites. Once none moves, leave only the steps for the rates to fall.

        Gives whether there was a comparison.
        """
        done = step + 1
        if done > self.last_noted:
            return False
        values = [
            self._theta(step) if name == "theta" else sites[name]["value"].flatten()[places].cpu()
            for name, places in self.places.items()
        ]
        noted = torch.cat(values).detach().double()
        self.sums[step // BLOCK] += torch.stack([noted, noted.square()])
        first = max(
            EVERY,
            round(PATIENCE / self.recipe.learning_rate),
            round(NETWORK_PATIENCE / self.recipe.network_learning_rate),
        )
        if done < first or (done % EVERY and done < self.last_noted):
            return False
        self.last_compared.fill_(done)
        if not self.moving():
            self.last_noted.fill_(done)
            self.last_step.clamp_(max=round(done / (1 - self.recipe.decay)))
        return True

    def moving(self) -> list[str] | None:
        """The sites that were still moving at the last comparison, if there was one."""
        if not self.last_compared:
            return None
        moved = self.movement(int(self.last_compared))
        return [name for name, size in moved.items() if not size < self.recipe.tolerance]

    def movement(self, steps: int) -> dict[str, float]:
        """After so many steps, each site's root mean square change in posterior deviations."""
        fifth = steps // BLOCK // 5
        means, squares = (self.sums[: steps // BLOCK][-2 * fifth :] / BLOCK).unbind(1)
        before = means[:fifth].mean(0)
        after = means[fifth:].mean(0)
        widths = (squares - means**2).mean(0).clamp(min=0).sqrt()
        by_site = (tensor.split(self.sizes) for tensor in (after - before, after, widths))
        moved = {}
        for name, change, values, width in zip(self.places, *by_site, strict=True):
            if name == "theta":
                width = UNIT * values.std()
            elif name in self.points:
                width = UNIT * _root_mean_square(values)
            moved[name] = float(_root_mean_square(change / width.clamp(min=1e-9)))
        return moved

    def _theta(self, step: int) -> Tensor:
        """It takes a run of its own, so one reading stands for a whole block."""
        places = self.places["theta"]
        if step % BLOCK:
            return torch.zeros(len(places))
        self.pair.modules.eval()
        theta = self.pair.read(self.batch)[0]["theta"]["value"]
        self.pair.modules.train()
        return BLOCK * theta.flatten()[places].cpu()


def _root_mean_square(values: Tensor) -> Tensor:
    return values.square().mean().sqrt()
