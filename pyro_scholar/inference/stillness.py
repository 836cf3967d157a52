"""Whether the latents have stopped moving. A flat loss does not show that.

Each global latent's draws are noted as training makes them, and now and then theta for some
documents. Their averages over the last two fifths of the steps so far are compared, while the
rates are still full. The fifths grow with the run, so slower and slower drifts come to show.
"""

from __future__ import annotations

import torch
from pyro.distributions import Delta
from torch import Tensor, nn

from pyro_scholar.core.recipe import Recipe
from pyro_scholar.core.sites import Sites, is_latent, is_per_document
from pyro_scholar.data.batch import Batch
from pyro_scholar.inference.pair import Pair

BLOCK = 20  # steps that are summed together
EVERY = 100  # steps between comparisons
# Under a low rate, what has far to go moves as little as what has arrived. So the first comparison
# waits until each of the two rates, times the steps, has reached these.
PATIENCE = 12.0, 2.4
WATCHED = 256  # numbers of each site
# Shares and point estimates have no posterior width to be measured by. They take this share of
# their own variation: over the documents, or over the site.
UNIT = 0.05


class Watch(nn.Module):
    """Decides when training ends. It is a module, so that a checkpoint holds it."""

    def __init__(
        self, pair: Pair, batch: Batch, recipe: Recipe, steps: int, device: torch.device
    ) -> None:
        super().__init__()
        self.pair, self.batch, self.recipe = pair, batch.to(device), recipe
        # The last step of the watch, that of its last comparison, and the end of training.
        last = int(steps * (1 - recipe.decay)) // BLOCK * BLOCK if recipe.tolerance else 0
        self.marks = nn.Buffer(torch.tensor([last, 0, steps]))
        model, guide = pair.read(batch) if last else ({}, {})
        shared = [name for name, s in model.items() if is_latent(s) and not is_per_document(s)]
        self.names = [*shared, "theta"] if last else []
        self.is_point = {name for name in shared if isinstance(guide[name]["fn"], Delta)}
        generator = torch.Generator().manual_seed(0)
        sizes = (model[name]["value"].numel() for name in self.names)
        self.places = [
            torch.randperm(size, generator=generator)[:WATCHED].clone() for size in sizes
        ]
        self.sizes = [len(places) for places in self.places]
        # For each block, the sums of the numbers and of their squares.
        self.sums = nn.Buffer(torch.zeros(last // BLOCK, 2, sum(self.sizes)).double())

    @property
    def end(self) -> int:
        return int(self.marks[2])

    def note(self, step: int, sites: Sites) -> bool:
        """Take in a step's sites. Once all are still, leave only the steps for the rates to fall.

        Gives whether there was a comparison.
        """
        done, last = step + 1, int(self.marks[0])
        if done > last:
            return False
        theta = torch.zeros(self.sizes[-1]) if step % BLOCK else BLOCK * self._theta()
        each = zip(self.names[:-1], self.places, strict=False)
        values = [sites[name]["value"].detach().flatten()[places].cpu() for name, places in each]
        noted = torch.cat([*values, theta]).double()
        self.sums[step // BLOCK] += torch.stack([noted, noted.square()])
        rates = self.recipe.learning_rate, self.recipe.network_learning_rate
        first = max(EVERY, *(round(p / rate) for p, rate in zip(PATIENCE, rates, strict=True)))
        if done < first or (done % EVERY and done < last):
            return False
        self.marks[1] = done
        if not self.moving():
            self.marks[0], self.marks[2] = (
                done,
                min(self.end, round(done / (1 - self.recipe.decay))),
            )
        return True

    def moving(self) -> list[str] | None:
        """The sites that the last comparison did not find still."""
        if not (done := int(self.marks[1])):
            return None
        moved = self.movement(done)
        return [name for name, size in moved.items() if not size < self.recipe.tolerance]

    def movement(self, steps: int) -> dict[str, float]:
        """After so many steps, each site's root mean square change in posterior deviations."""
        size = steps // BLOCK // 5
        means, squares = (self.sums[: steps // BLOCK][-2 * size :] / BLOCK).unbind(1)
        before, after = means[:size].mean(0), means[size:].mean(0)
        widths = (squares - means**2).mean(0).clamp(min=0).sqrt()
        parts = (tensor.split(self.sizes) for tensor in (after - before, after, widths))
        moved = {}
        for name, change, values, width in zip(self.names, *parts, strict=True):
            if name == "theta" or name in self.is_point:
                width = UNIT * (values.std() if name == "theta" else _size(values))
            moved[name] = float(_size(change / width.clamp(min=1e-9)))
        return moved

    def _theta(self) -> Tensor:
        self.pair.modules.eval()
        theta = self.pair.read(self.batch)[0]["theta"]["value"]
        self.pair.modules.train()
        return theta.flatten()[self.places[-1]].cpu()


def _size(values: Tensor) -> Tensor:
    return values.square().mean().sqrt()
