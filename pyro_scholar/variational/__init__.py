"""What guides are built from."""

from pyro_scholar.core.sites import is_per_document, unwrap
from pyro_scholar.variational.discrete import Sums
from pyro_scholar.variational.encoders import Encoding, make_encoder
from pyro_scholar.variational.label_regressions import LabelRegressions
from pyro_scholar.variational.posteriors import amortized_posterior, global_posterior, head_size
from pyro_scholar.variational.structured import Structure
from pyro_scholar.variational.topic_form import TopicForm

__all__ = [
    "Encoding",
    "LabelRegressions",
    "Structure",
    "Sums",
    "TopicForm",
    "amortized_posterior",
    "global_posterior",
    "head_size",
    "is_per_document",
    "make_encoder",
    "unwrap",
]
