"""The geometry of the page's charts. The browser draws them, in its own fonts and colours."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd


@dataclass
class Scale:
    """Maps values from `low` to `high` onto 0 to 100."""

    low: float
    high: float
    write: Callable[[float], str] = "{:.6g}".format

    def __post_init__(self) -> None:
        if not self.high > self.low:
            self.low, self.high = self.low - 0.5, self.low + 0.5

    def __call__(self, values: Any) -> Any:
        places = (np.asarray(values, float) - self.low) / (self.high - self.low)
        return np.round(100 * places.clip(0, 1), 1)

    def ticks(self, most: int = 5) -> list[tuple[float, str]]:
        """The places and texts of round values."""
        least = (self.high - self.low) / most
        power = 10.0 ** math.floor(math.log10(least))
        step = next(power * m for m in (1, 2, 5, 10) if power * m >= least)
        steps = range(math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9) + 1)
        return [(self(n * step), self.write(n * step).replace("-", "−")) for n in steps]


def percent(share: float) -> str:
    return f"{100 * share:.4g}%"


def line(x: Any, y: Any) -> dict[str, Any]:
    """A curve of any numbers."""
    x, y = np.asarray(x), np.asarray(y, float)
    (across, ticks), margin = _horizontal(x), 0.08 * np.ptp(y)
    up = Scale(y.min() - margin, y.max() + margin)
    return {"curves": [{"line": _points(across(x), up(y))}], "x": ticks, "y": up.ticks(4)}


def counts(table: pd.DataFrame) -> dict[str, Any]:
    """The topics that recur, by the number tried, in a band from the fewest to the most."""
    across = Scale(0, table["n_topics"].max())
    up = Scale(0, 1.15 * max(table["most"].max(), 4))  # From 4 up, every tick is a whole number.
    x, y = across(table["n_topics"]), up(table["recurring"])
    ends = np.r_[table["most"], table["fewest"][::-1]]
    curve = {
        "line": _points(x, y),
        "band": _points(np.r_[x, x[::-1]], up(ends)),
        "dots": list(zip(x, (100 - y).round(1), strict=True)),
    }
    return {"curves": [curve], "x": across.ticks(8), "y": up.ticks(4)}


def bands(curves: list[pd.DataFrame], means: list[pd.DataFrame], along: str) -> dict[str, Any]:
    """Curves of shares on one pair of axes, each with its band and its observed means."""
    whole, seen = pd.concat(curves), pd.concat(means)["mean"]
    across, ticks = _horizontal(whole[along].to_numpy())
    # A band from few clusters may reach 100%, which would flatten the curve itself.
    peak = whole["estimate"].max()
    top = min(1.08 * whole["upper"].fillna(peak).max(), 2 * peak)
    up, drawn = Scale(0, min(max(top, 1.08 * seen.max(), 1e-3), 1), percent), []
    for curve, dots in zip(curves, means, strict=True):
        known = curve.dropna(subset=["lower", "upper"])
        edge, ends = across(known[along].to_numpy()), np.r_[known["upper"], known["lower"][::-1]]
        heights = (100 - up(dots["mean"])).round(1)
        drawn.append(
            {
                "line": _points(across(curve[along].to_numpy()), up(curve["estimate"])),
                "band": _points(np.r_[edge, edge[::-1]], up(ends)),
                "dots": list(zip(across(dots[along].to_numpy()), heights, strict=True)),
            }
        )
    return {"curves": drawn, "x": ticks, "y": up.ticks(4)}


def forest(table: pd.DataFrame, scale: Scale) -> list[dict[str, Any]]:
    """A table's rows, each with the places of its estimate and, if it has one, of its interval."""
    places = {f"x_{name}": scale(table[name]) for name in ("estimate", "lower", "upper")}
    rows: Any = table.assign(**places, has_interval=table["lower"].notna()).to_dict("records")
    return list(rows)


def _points(x: np.ndarray, y: np.ndarray) -> str:
    return " ".join(f"{a:g},{100 - b:.4g}" for a, b in zip(x, y, strict=True))


def _horizontal(x: np.ndarray) -> tuple[Callable[[np.ndarray], Any], list[tuple[float, str]]]:
    """What places numbers or dates across the range of these, and its ticks."""
    if x.dtype.kind != "M":
        scale = Scale(x.min(), x.max(), "{:.10g}".format)
        return scale, scale.ticks()
    scale = Scale(*_years(np.array([x.min(), x.max()])))
    ticks, span = scale.ticks(4), scale.high - scale.low
    if 2 <= span <= 4:
        years = range(math.ceil(scale.low), math.floor(scale.high) + 1)
        ticks = [(scale(year), str(year)) for year in years]
    elif span < 2:
        unit: Any = "D" if span > 3 / 365 else "m"
        marks = (x.min() + (x.max() - x.min()) * part for part in (0.2, 0.8))
        ticks = [(scale(_years(mark)), str(np.datetime_as_string(mark, unit))) for mark in marks]
    return lambda dates: scale(_years(dates)), ticks


def _years(dates: Any) -> Any:
    return 1970 + (dates - np.datetime64(0, "s")) / np.timedelta64(1, "D") / 365.2425
