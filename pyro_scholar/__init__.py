"""Topic models for documents with metadata, written as Pyro model/guide pairs."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pyro_scholar.core.version import __version__ as __version__

if TYPE_CHECKING:
    from pyro_scholar import datasets, families, plots
    from pyro_scholar.analysis.comparison import compare
    from pyro_scholar.core.recipe import Recipe
    from pyro_scholar.data.corpus import Corpus
    from pyro_scholar.data.text.vectorizer import Preprocessing
    from pyro_scholar.errors import InputError, ScholarWarning, TrainingError
    from pyro_scholar.estimator import Scholar, load, search
    from pyro_scholar.report.export import to_csv
    from pyro_scholar.report.typeset import to_docx, to_latex
    from pyro_scholar.validation.scores import score_tasks

__all__ = [
    "Corpus",
    "InputError",
    "Preprocessing",
    "Recipe",
    "Scholar",
    "ScholarWarning",
    "TrainingError",
    "compare",
    "datasets",
    "families",
    "load",
    "plots",
    "score_tasks",
    "search",
    "to_csv",
    "to_docx",
    "to_latex",
]

# Names are imported on first use, so that the command's --help need not wait for torch.
_HOMES = {
    "Corpus": "data.corpus",
    "InputError": "errors",
    "Preprocessing": "data.text.vectorizer",
    "Recipe": "core.recipe",
    "Scholar": "estimator",
    "ScholarWarning": "errors",
    "TrainingError": "errors",
    "compare": "analysis.comparison",
    "load": "estimator",
    "score_tasks": "validation.scores",
    "search": "estimator",
    "to_csv": "report.export",
    "to_docx": "report.typeset",
    "to_latex": "report.typeset",
}
_MODULES = ("datasets", "families", "plots")

# A wheel carries models/ and guides/ inside the package. A checkout keeps them at its root.
if not (Path(__file__).parent / "models").is_dir():
    __path__.append(str(Path(__file__).parent.parent))


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
