"""Tables for LaTeX and for a word processor, in which text stays text."""

from __future__ import annotations

import io
import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pyro_scholar.core.files import write_atomically
from pyro_scholar.report.export import as_columns, printable
from pyro_scholar.report.latex_text import escape

LINE = 66  # characters that a line of a page holds in small type, beside the gaps between columns
LONGEST_WORD = 20  # characters: a longer one is broken, and does not widen its column
SHORT_HEAD = 9  # characters: a head that is no longer stays on one line
_NUMERIC = re.compile(r"[-−+<>]?[\d.,]+( to [-−+<>]?[\d.,]+| \([\d,]+\))?|–?")


def to_latex(
    table: pd.DataFrame | pd.Series,
    path: str | os.PathLike[str] | None = None,
    caption: str | None = None,
) -> str:
    """Give a table as a LaTeX `tabular`, and write it to `path` if there is one.

    The document needs the `booktabs` package. All text is escaped. Fractions have three decimals,
    or a power of ten where that would show them as 0.

    With a `caption` it is a `longtable`, which needs that package and `array`. Its text wraps to
    fit the line, and its heads repeat on each page.
    """
    return Table(*as_columns(table), caption).to_latex(path)


def to_docx(
    table: pd.DataFrame | pd.Series, path: str | os.PathLike[str], caption: str | None = None
) -> None:
    """Write a table as a document for Word or LibreOffice, with heads that repeat on each page."""
    Table(*as_columns(table), caption).to_docx(path)


@dataclass
class Table:
    """`headings` has a text across all columns for each row that starts a group, by position."""

    heads: list[str]
    columns: list[pd.Series]
    caption: str | None = None
    headings: Mapping[int, str] = field(default_factory=dict)

    def to_latex(self, path: str | os.PathLike[str] | None) -> str:
        lines = self._tabular() if self.caption is None else self._longtable(self.caption)
        text = "\n".join([*lines, ""])
        if path is not None:
            write_atomically(Path(path).expanduser(), text.encode(errors="replace"))
        return text

    def to_docx(self, path: str | os.PathLike[str]) -> None:
        import docx
        from docx.enum.text import WD_ALIGN_PARAGRAPH as ALIGN
        from docx.oxml import OxmlElement
        from docx.oxml.ns import qn
        from docx.shared import Inches, Pt, RGBColor

        document = docx.Document()
        document.core_properties.author = document.core_properties.comments = ""
        document.styles["Normal"].font.size = Pt(9)
        document.styles["Caption"].font.bold = False
        document.styles["Caption"].font.color.rgb = RGBColor(0, 0, 0)
        if self.caption is not None:
            document.add_paragraph(printable(self.caption), "Caption")
        grid = document.add_table(0, len(self.columns), "Light Shading")
        no_bands = {qn("w:noHBand"): "1", qn("w:val"): "06A0"}
        grid._tbl.tblPr.find(qn("w:tblLook")).attrib.update(no_bands)
        grid.autofit = False
        for column, width in zip(grid.columns, self._widths(), strict=True):
            column.width = Inches(6 * width)
        sides = [ALIGN.RIGHT if _is_numeric(column) else ALIGN.LEFT for column in self.columns]

        def add_row(values: Any, is_head: bool = False) -> None:
            row = grid.add_row()
            row._tr.get_or_add_trPr().append(
                OxmlElement("w:tblHeader" if is_head else "w:cantSplit")
            )
            for cell, value, side in zip(row.cells, values, sides, strict=True):
                paragraph = cell.paragraphs[0]
                paragraph.add_run(printable(_plain(value))).bold = is_head
                paragraph.alignment = side
                paragraph.paragraph_format.space_before = Pt(2)

        def add_heading(text: str) -> None:
            cells = grid.add_row().cells
            paragraph = cells[0].merge(cells[-1]).paragraphs[0]
            run = paragraph.add_run(printable(text))
            run.bold = False
            run.italic = True
            paragraph.paragraph_format.space_before = Pt(6)
            paragraph.paragraph_format.keep_with_next = True

        add_row(self.heads, is_head=True)
        for place, values in enumerate(zip(*self.columns, strict=True)):
            if place in self.headings:
                add_heading(self.headings[place])
            add_row(values)
        content = io.BytesIO()
        document.save(content)
        write_atomically(Path(path).expanduser(), content.getvalue())

    def _tabular(self) -> list[str]:
        alignment = "".join("r" if column.dtype.kind in "iuf" else "l" for column in self.columns)
        rooms = [None] * len(self.columns)
        head = [r"\toprule", _latex_row(self.heads, rooms), r"\midrule"]
        body = [_latex_row(values, rooms) for values in zip(*self.columns, strict=True)]
        return [
            rf"\begin{{tabular}}{{{alignment}}}",
            *head,
            *body,
            r"\bottomrule",
            r"\end{tabular}",
        ]

    def _longtable(self, caption: str) -> list[str]:
        widths = self._widths()
        sides = ["left" if _is_numeric(column) else "right" for column in self.columns]
        alignment = "".join(map(_paragraph_column, sides, widths))
        # The letters that a line of each column holds, with room for wide ones.
        rooms = [max(4, int(0.9 * LINE * width)) for width in widths]
        head = [r"\toprule", _latex_row(self.heads, rooms), r"\midrule"]
        lines = [
            r"{\small\setlength{\tabcolsep}{3pt}\setlength{\LTcapwidth}{\linewidth}",
            rf"\begin{{longtable}}{{{alignment}}}",
            rf"\caption{{{escape(caption, LINE // 2)}}} \\",
            *[*head, r"\endfirsthead"],
            *[*head, r"\endhead"],
            *[r"\bottomrule", r"\endfoot"],
        ]
        across = rf"\multicolumn{{{len(widths)}}}{{{_paragraph_column('right', widths.sum())}}}"
        for place, values in enumerate(zip(*self.columns, strict=True)):
            if place in self.headings:
                lines += [r"\addlinespace"] if place else []
                lines.append(rf"{across}{{\itshape {escape(self.headings[place], LINE // 2)}}} \\*")
            lines.append(_latex_row(values, rooms))
        return [*lines, r"\end{longtable}}"]

    def _widths(self) -> np.ndarray:
        """Shares of the line. Numbers and single words get what they need, and texts the rest."""
        least, most = np.zeros((2, len(self.columns)))
        for place, (head, column) in enumerate(zip(self.heads, self.columns, strict=True)):
            cells = list(map(_plain, column))
            unbroken = cells if _is_numeric(column) else " ".join(cells).split()
            unbroken = unbroken + ([head] if len(head) <= SHORT_HEAD else head.split())
            least[place] = min(LONGEST_WORD, max(map(len, [*unbroken, "."]))) + 2
            most[place] = max([least[place], *map(len, cells)])
        spare = np.sqrt(most - least) + 1e-3
        left = max(0, LINE + 2 * len(self.columns) - least.sum())
        widths = least + left * spare / spare.sum()
        return np.floor(1000 * widths / widths.sum()) / 1000


def _paragraph_column(ragged: str, width: float) -> str:
    size = rf"\dimexpr {width:.3f}\linewidth-2\tabcolsep\relax"
    return rf">{{\ragged{ragged}\arraybackslash}}p{{{size}}}"


def _is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf" or all(_NUMERIC.fullmatch(_plain(cell)) for cell in column)


def _plain(cell: Any) -> str:
    if pd.api.types.is_scalar(cell) and pd.isna(cell):
        return ""
    if isinstance(cell, float | np.floating):
        return format(cell + 0.0, ".1e" if 0 < math.fabs(cell) < 0.001 else ".3f").replace("-", "−")
    return str(cell)


def _latex_row(values: Any, rooms: Any) -> str:
    return " & ".join(map(_latex, values, rooms)) + r" \\"


def _latex(cell: Any, room: int | None) -> str:
    if pd.api.types.is_scalar(cell) and pd.isna(cell):
        return ""
    if isinstance(cell, int | np.integer) and not isinstance(cell, bool):
        return str(cell).replace("-", "$-$")
    if not isinstance(cell, float | np.floating):
        return escape(str(cell), None if _NUMERIC.fullmatch(str(cell)) else room)
    if math.isinf(cell):
        return r"$\infty$" if cell > 0 else r"$-\infty$"
    if 0 < math.fabs(cell) < 0.001:
        digits, power = f"{cell:.1e}".split("e")
        return rf"${digits} \times 10^{{{int(power)}}}$"
    return f"{cell + 0.0:.3f}".replace("-", "$-$")
