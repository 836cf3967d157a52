"""The colours and marks that all figures share."""

from typing import Any

INK, GREY, RULE, WASH = "#1f2933", "#5f6b76", "#dfe3e7", "#f3f5f7"
# Dark and light by turns, so that neighbours differ in greyscale and to the colour-blind.
COLOURS = ["#14548c", "#e08a1e", "#222222", "#56b4e9", "#007a5a", "#cc79a7"]
BLUE, ORANGE = COLOURS[:2]
DASHES: list[Any] = [
    "-",
    (0, (4, 1.5)),
    (0, (1, 1.2)),
    (0, (5, 1.2, 1, 1.2)),
    (0, (8, 2)),
    (0, (2, 2)),
]
MARKERS = "osD^vP"
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}  # so that $x$ stays text
