"""Tables for LaTeX and for a word processor, in which text stays text."""

from __future__ import annotations

import io
import math
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pyro_scholar.core.files import write_atomically
from pyro_scholar.report.export import as_columns, printable

LINE = 66  # characters that a line of a page holds in small type, beside the gaps between columns
_NUMERIC = re.compile(r"[-−+<>]?[\d.,]+( to [-−+<>]?[\d.,]+)?|–?")
# Brackets and stars are hidden, since at the start of a row they would belong to the \\ before.
_LATEX = str.maketrans(
    {sign: "\\" + sign for sign in "&%$#_{}"}
    | {sign: "{" + sign + "}" for sign in "[]*"}
    | {chr(code): " " for code in (*range(32), *range(127, 160), 0x2028, 0x2029)}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "−": "$-$",
        "×": r"$\times$",
        '"': r"\texttt{\char34}",
    }
)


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
    headers, columns = as_columns(table)
    rows = [headers, *zip(*columns, strict=True)]
    head, *body = (" & ".join(map(_latex, row)) + r" \\" for row in rows)
    head = "\n".join([r"\toprule", head, r"\midrule"])
    if caption is None:
        alignment = "".join("r" if column.dtype.kind in "iuf" else "l" for column in columns)
        lines = [
            rf"\begin{{tabular}}{{{alignment}}}",
            head,
            *body,
            r"\bottomrule",
            r"\end{tabular}",
        ]
    else:
        alignment = "".join(
            rf">{{\ragged{'left' if _is_numeric(column) else 'right'}\arraybackslash}}"
            rf"p{{\dimexpr {width:.3f}\linewidth-2\tabcolsep\relax}}"
            for column, width in zip(columns, _widths(headers, columns), strict=True)
        )
        lines = [r"{\small\setlength{\tabcolsep}{3pt}\setlength{\LTcapwidth}{\linewidth}"]
        lines += [rf"\begin{{longtable}}{{{alignment}}}", rf"\caption{{{_latex(caption)}}} \\"]
        lines += [head, r"\endfirsthead", head, r"\endhead", r"\bottomrule", r"\endfoot"]
        lines += [*body, r"\end{longtable}}"]
    text = "\n".join([*lines, ""])
    if path is not None:
        write_atomically(Path(path).expanduser(), text.encode(errors="replace"))
    return text


def to_docx(
    table: pd.DataFrame | pd.Series, path: str | os.PathLike[str], caption: str | None = None
) -> None:
    """Write a table as a document for Word or LibreOffice, with heads that repeat on each page."""
    import docx
    from docx.enum.text import WD_ALIGN_PARAGRAPH as ALIGN
    from docx.oxml import OxmlElement
    from docx.oxml.ns import qn
    from docx.shared import Inches, Pt

    (headers, columns), document = as_columns(table), docx.Document()
    document.core_properties.author = document.core_properties.comments = ""
    document.styles["Normal"].font.size = Pt(9)
    if caption is not None:
        document.add_paragraph(printable(caption), "Caption")
    grid = document.add_table(0, len(columns), "Light Shading")
    grid._tbl.tblPr.find(qn("w:tblLook")).attrib.update({qn("w:noHBand"): "1", qn("w:val"): "06A0"})
    grid.autofit, numeric = False, list(map(_is_numeric, columns))
    for column, width in zip(grid.columns, _widths(headers, columns), strict=True):
        column.width = Inches(6 * width)
    for line, values in enumerate([headers, *zip(*columns, strict=True)]):
        row = grid.add_row()
        row._tr.get_or_add_trPr().append(OxmlElement("w:cantSplit" if line else "w:tblHeader"))
        for cell, value, is_number in zip(row.cells, values, numeric, strict=True):
            cell.paragraphs[0].add_run(printable(_plain(value))).bold = not line
            cell.paragraphs[0].alignment = ALIGN.RIGHT if is_number else ALIGN.LEFT
    document.save(content := io.BytesIO())
    write_atomically(Path(path).expanduser(), content.getvalue())


def _is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf" or all(_NUMERIC.fullmatch(_plain(cell)) for cell in column)


def _widths(headers: list[str], columns: list[pd.Series]) -> np.ndarray:
    """Shares of the line. Numbers and single words get what they need, and texts the rest."""
    least, most = np.zeros((2, len(columns)))
    for place, (header, column) in enumerate(zip(headers, columns, strict=True)):
        cells = list(map(_plain, column))
        whole = cells if _is_numeric(column) else " ".join(cells).split()
        least[place] = min(20, max(map(len, [*header.split(), *whole, "."]))) + 2
        most[place] = max([least[place], *map(len, cells)])
    spare = np.sqrt(most - least) + 1e-3
    widths = least + max(0, LINE + 2 * len(columns) - least.sum()) * spare / spare.sum()
    return np.floor(1000 * widths / widths.sum()) / 1000


def _plain(cell: Any) -> str:
    if pd.api.types.is_scalar(cell) and pd.isna(cell):
        return ""
    if isinstance(cell, float | np.floating):
        return format(cell + 0.0, ".1e" if 0 < math.fabs(cell) < 0.001 else ".3f").replace("-", "−")
    return str(cell)


def _latex(cell: Any) -> str:
    if pd.api.types.is_scalar(cell) and pd.isna(cell):
        return ""
    if isinstance(cell, int | np.integer) and not isinstance(cell, bool):
        return str(cell).replace("-", "$-$")
    if not isinstance(cell, float | np.floating):
        # An empty group keeps two hyphens from joining into a dash.
        return re.sub("-(?=-)", "-{}", str(cell).translate(_LATEX))
    if math.isinf(cell):
        return r"$\infty$" if cell > 0 else r"$-\infty$"
    if 0 < math.fabs(cell) < 0.001:
        digits, power = f"{cell:.1e}".split("e")
        return rf"${digits} \times 10^{{{int(power)}}}$"
    return f"{cell + 0.0:.3f}".replace("-", "$-$")
