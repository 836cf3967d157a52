"""Compile a paper's LaTeX tables, render its Word tables, and check them and its figures.

python benchmarks/typeset.py [--output build/typeset]

It publishes a fit to the State of the Union whose names are long and full of special characters.
Each file becomes a PDF, in which no text may be lost, lie over other text or leave the margins.
The pages are saved as pictures in `pages`. Look at them too.
"""

import argparse
import re
import shutil
import subprocess
import sys
import unicodedata
import warnings
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import docx
import pandas as pd

import pyro_scholar as ps

PACKAGES = {
    "pdflatex": "texlive-latex-recommended lmodern",
    "xelatex": "texlive-xetex",
    "soffice": "libreoffice-writer-nogui fonts-crosextra-caladea fonts-crosextra-carlito",
    "pdftotext": "poppler-utils",
}
NAMES = [
    "Foreign relations with Britain",
    "Foreign relations with Mexico",
    "The currency, the national banks, the coinage of silver and the debt of the Treasury",
    r"50% & $more_ #1 {braces} ~tilde ^hat \input <less> |bar|",
    "[Brackets] *star* -- \"straight\" 'single' “curly” women’s – é ü ß ł",
    "Eisenbahnverkehrsinfrastrukturfinanzierungsgesetz",
    "Inflation ≥ 5 ± 2 → α, β and Δ",
]
# The preamble is the one that the manual asks for. The margins are those of the class.
DOCUMENT = r"""\documentclass[11pt,a4paper]{article}
\usepackage{booktabs,longtable,array}
\begin{document}
\input{%s}
\end{document}
"""
MARGINS = {"pdflatex": 116, "xelatex": 116, "word": 88, "figure": 1}  # points, at either side
TOUCH = 2.5  # points, by which the boxes of two words may overlap


class Word(NamedTuple):
    text: str
    left: float
    top: float
    right: float
    bottom: float


def publish(folder: Path) -> None:
    corpus = ps.datasets.state_of_the_union()
    codes = corpus.metadata["delivery"].sample(400, random_state=0)
    corpus = corpus.with_metadata(corpus.metadata.assign(code=codes))
    # The sample would not reach these two small parties.
    corpus = corpus[~corpus.metadata["party"].isin(["Nonpartisan", "Federalist"]).to_numpy()]
    fit = ps.Scholar(14, verbose=False).fit(corpus)
    fit.name_topics(dict(enumerate(NAMES)))
    fit.publish(folder, effects="party + s(year)", cluster="president", coded="code")
    plain = pd.DataFrame({"name": [NAMES[0], NAMES[3][:20]], "p": [3e-7, -0.25]})
    ps.to_latex(plain, folder / "tabular.tex")


def run(*command: str | Path, folder: Path | None = None) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")


def compile_latex(table: Path, engine: str, folder: Path) -> Iterator[str]:
    source = folder / f"{table.stem}-{engine}.tex"
    source.write_text(DOCUMENT % f"../paper/{table.name}")
    for _ in range(2):  # longtable needs the widths from its first pass
        run(engine, "-interaction=nonstopmode", "-no-shell-escape", source.name, folder=folder)
    log = source.with_suffix(".log").read_text(errors="replace")
    yield from re.findall(r"^(?:!|Missing character|Overfull).*", log, re.MULTILINE)
    # The Word table has the same text, and is easier to read back.
    twin = table.with_suffix(".docx")
    yield from check_pdf(source.with_suffix(".pdf"), engine, texts_of(twin))


def render_word(table: Path, folder: Path) -> Iterator[str]:
    profile = f"-env:UserInstallation={(folder / 'profile').as_uri()}"
    run("soffice", profile, "--headless", "--convert-to", "pdf", "--outdir", folder, table)
    pdf = folder / f"{table.stem}-word.pdf"
    (folder / f"{table.stem}.pdf").replace(pdf)
    yield from check_pdf(pdf, "word", texts_of(table))
    head = docx.Document(str(table)).tables[0].cell(0, 0).text
    for number, (_, words) in enumerate(pages_of(pdf), 1):
        if head not in [word.text for word in words]:
            yield f"page {number} lacks the table's heads"


def check_figure(figure: Path) -> Iterator[str]:
    if "Type 3" in run("pdffonts", figure).stdout:
        yield "it has a Type 3 font"
    names = pd.read_csv(figure.with_suffix(".csv")).get("name", pd.Series()).dropna()
    yield from check_pdf(figure, "figure", [name for name in NAMES if name in set(names)])


def texts_of(table: Path) -> list[str]:
    if not table.exists():
        return []
    document = docx.Document(str(table))
    cells = [cell.text for row in document.tables[0].rows for cell in row.cells]
    return [paragraph.text for paragraph in document.paragraphs] + cells


def pages_of(pdf: Path) -> Iterator[tuple[float, list[Word]]]:
    """Each page's width and words."""
    source = re.sub(r"[\x00-\x08\x0b-\x1f]", "", run("pdftotext", "-bbox", pdf, "-").stdout)
    for page in ElementTree.fromstring(source).findall(".//{*}page"):
        words = [
            Word(
                word.text or "", *(float(word.attrib[k]) for k in ("xMin", "yMin", "xMax", "yMax"))
            )
            for word in page
        ]
        yield float(page.attrib["width"]), words


def check_pdf(pdf: Path, kind: str, texts: list[str]) -> Iterator[str]:
    if not pdf.exists():
        yield "no PDF was made"
        return
    for number, (width, words) in enumerate(pages_of(pdf), 1):
        for word in words:
            if word.left < MARGINS[kind] or word.right > width - MARGINS[kind]:
                yield f"page {number}: {word.text!r} leaves the margins"
        # A sign may come from a bitmap font, whose box is far larger than the sign.
        for first, second in combinations([word for word in words if runs_of(word.text)], 2):
            across = min(first.right, second.right) - max(first.left, second.left)
            down = min(first.bottom, second.bottom) - max(first.top, second.top)
            if across > TOUCH and down > 2 * TOUCH:
                yield f"page {number}: {first.text!r} lies over {second.text!r}"
    # Lines break anywhere and accents are drawn apart, so letters and digits alone are compared.
    shown = "".join(runs_of(run("pdftotext", "-raw", pdf, "-").stdout))
    for lost in {each for text in texts for each in runs_of(text) if each not in shown}:
        yield f"{lost!r} is lost"
    run("pdftoppm", "-r", "80", "-png", pdf, pdf.parents[1] / "pages" / pdf.stem)


def runs_of(text: str) -> list[str]:
    return re.findall(r"[A-Za-z]+|[0-9]+", unicodedata.normalize("NFKD", text))


def main(output: Path) -> int:
    missing = [packages for program, packages in PACKAGES.items() if not shutil.which(program)]
    if missing:
        sys.exit(f"First run: sudo apt-get install --no-install-recommends {' '.join(missing)}")
    paper, work, pages = (output / name for name in ("paper", "work", "pages"))
    for folder in (paper, work, pages):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
    with warnings.catch_warnings(action="ignore", category=ps.ScholarWarning):
        publish(paper)

    checks = {}
    for table in sorted(paper.glob("*.tex")):
        for engine in ("pdflatex", "xelatex"):
            checks[f"{table.name} by {engine}"] = compile_latex(table, engine, work)
    checks |= {table.name: render_word(table, work) for table in sorted(paper.glob("*.docx"))}
    checks |= {figure.name: check_figure(figure) for figure in sorted(paper.glob("*.pdf"))}
    failed = 0
    for name, check in checks.items():
        faults = list(dict.fromkeys(check))
        failed += bool(faults)
        print(f"{'FAILED' if faults else 'ok':6}  {name}", *faults[:5], sep="\n          ")
    print(f"{failed} of {len(checks)} checks failed. The pages are in {pages}.")
    return int(failed > 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("build/typeset"))
    sys.exit(main(parser.parse_args().output.resolve()))
