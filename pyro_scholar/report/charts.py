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


def line(x: Any, y: Any, lower: Any = None, upper: Any = None, means: Any = None) -> dict[str, Any]:
    """A curve of shares with its band and a table of observed means, or else of any numbers."""
    x, y = np.asarray(x), np.asarray(y, float)
    across, x_ticks = _horizontal(x)
    if lower is None:
        margin = 0.08 * np.ptp(y)
        up, band, dots = Scale(y.min() - margin, y.max() + margin), "", list[Any]()
    else:
        lower, upper = np.asarray(lower, float), np.asarray(upper, float)
        known = np.isfinite(lower + upper)
        # A band from few clusters may reach 100%, which would flatten the curve itself.
        top = min(1.08 * upper[known].max(initial=y.max()), 2 * y.max())
        at, seen = (means.iloc[:, column].to_numpy() for column in (0, 1))
        up = Scale(0, min(max(top, 1.08 * seen.max(), 1e-3), 1), percent)
        places = np.interp(at.astype(x.dtype).astype(float), x.astype(float), across)
        dots = list(zip(places.round(1), (100 - up(seen)).round(1), strict=True))
        band = _points(
            np.r_[across[known], across[known][::-1]], up(np.r_[upper[known], lower[known][::-1]])
        )
    return {
        "line": _points(across, up(y)),
        "band": band,
        "dots": dots,
        "x": x_ticks,
        "y": up.ticks(4),
    }


def forest(table: pd.DataFrame, scale: Scale) -> list[dict[str, Any]]:
    """A table's rows, each with the places of its estimate and, if it has one, of its interval."""
    places = {f"x_{name}": scale(table[name]) for name in ("estimate", "lower", "upper")}
    rows: Any = table.assign(**places, has_interval=table["lower"].notna()).to_dict("records")
    return list(rows)


def _points(x: np.ndarray, y: np.ndarray) -> str:
    return " ".join(f"{a:g},{100 - b:.4g}" for a, b in zip(x, y, strict=True))


def _horizontal(x: np.ndarray) -> tuple[np.ndarray, list[tuple[float, str]]]:
    if x.dtype.kind != "M":
        scale = Scale(x.min(), x.max(), "{:.10g}".format)
        return scale(x), scale.ticks()
    years = 1970 + (x - np.datetime64(0, "s")) / np.timedelta64(1, "D") / 365.2425
    scale = Scale(years.min(), years.max())
    if np.ptp(years) > 4:
        return scale(years), scale.ticks(4)
    marks = [len(x) // 5, len(x) - 1 - len(x) // 5]
    unit: Any = "D" if np.ptp(years) > 3 / 365 else "m"
    return scale(years), [(scale(years[i]), str(np.datetime_as_string(x[i], unit))) for i in marks]
