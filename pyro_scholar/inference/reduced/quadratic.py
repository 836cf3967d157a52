"""The documents' log likelihood, with their own latents integrated out, to second order."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor


class Point(NamedTuple):
    """The sampled latents, and the inputs of each row. A mean of several is a point too."""

    free: Tensor
    inputs: Tensor


@dataclass
class Quadratic:
    """In M inputs for each of P rows, and D numbers that are read directly.

    Attributes:
        about: The point about which it is expanded.
        direct: The places of the D numbers among the sampled latents.
        slope, hessian: P x M and P x M x M.
        direct_slope, direct_hessian: D and D x D.
        cross: P x M x D.
        dispersion: The factor by which all of them were divided.
    """

    about: Point
    direct: Tensor
    slope: Tensor
    hessian: Tensor
    direct_slope: Tensor
    direct_hessian: Tensor
    cross: Tensor
    dispersion: float = 1.0

    @classmethod
    def zero(cls, about: Point, direct: Tensor) -> Quadratic:
        n_rows, n_inputs = about.inputs.shape
        return cls(
            about,
            direct,
            slope=torch.zeros(n_rows, n_inputs),
            hessian=torch.zeros(n_rows, n_inputs, n_inputs),
            direct_slope=torch.zeros(len(direct)),
            direct_hessian=torch.zeros(len(direct), len(direct)),
            cross=torch.zeros(n_rows, n_inputs, len(direct)),
        )

    def temper(self, dispersion: float) -> None:
        self.dispersion *= dispersion
        for part in (self.slope, self.hessian, self.direct_slope, self.direct_hessian, self.cross):
            part /= dispersion

    def steps_to(self, points: Point) -> tuple[Tensor, Tensor]:
        """From `about` to each of several points: in the inputs, and in the direct numbers."""
        return points.inputs - self.about.inputs, (points.free - self.about.free)[:, self.direct]

    def slopes_at(self, points: Point) -> tuple[Tensor, Tensor]:
        step, direct_step = self.steps_to(points)
        slope = self.slope + (step.transpose(0, 1) @ self.hessian).transpose(0, 1)
        direct_slope = self.direct_slope + direct_step @ self.direct_hessian
        if self.cross.numel():
            cross = self.cross.flatten(0, 1)
            slope = slope + (direct_step @ cross.T).view(slope.shape)
            direct_slope = direct_slope + step.flatten(1) @ cross
        return slope, direct_slope

    def at(self, points: Point) -> tuple[Tensor, Tensor, Tensor]:
        """Its value at each point, and then its slopes there."""
        step, direct_step = self.steps_to(points)
        slope, direct_slope = self.slopes_at(points)
        value = (step * (self.slope + slope)).sum((1, 2), dtype=torch.float64)
        value = value + (direct_step * (self.direct_slope + direct_slope)).sum(1)
        return value / 2, slope, direct_slope


def concave(hessian: Tensor, least: Tensor) -> Tensor:
    """Curving down along each of its axes, by at least as much as the matrix `least` says.

    A likelihood is bounded. A quadratic that is flat along some axis is not, and a learned scale
    would grow without end to follow any noise in its slope there.
    """
    values, axes = torch.linalg.eigh(hessian.double())
    floors = (axes * (least.double() @ axes)).sum(-2)
    return ((axes * values.minimum(-floors)[..., None, :]) @ axes.mT).to(hessian.dtype)
