"""What guides are built from."""

from pyro_scholar.core.sites import is_per_document, unwrap
from pyro_scholar.variational.discrete import Sums
from pyro_scholar.variational.encoders import Encoding, Extras, LeastSquares, PaperEncoder
from pyro_scholar.variational.first_use import Structure, global_posterior, make_encoder
from pyro_scholar.variational.label_regressions import LabelRegressions
from pyro_scholar.variational.plan import PlannedGuide
from pyro_scholar.variational.posteriors import (
    amortized_posterior,
    head_size,
    point_mass,
    unconstrained_start,
)
from pyro_scholar.variational.structured import StructuredHead
from pyro_scholar.variational.survey import TopicForm

__all__ = [
    "Encoding",
    "Extras",
    "LabelRegressions",
    "LeastSquares",
    "PaperEncoder",
    "PlannedGuide",
    "Structure",
    "StructuredHead",
    "Sums",
    "TopicForm",
    "amortized_posterior",
    "global_posterior",
    "head_size",
    "is_per_document",
    "make_encoder",
    "point_mass",
    "unconstrained_start",
    "unwrap",
]
