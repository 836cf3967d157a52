"""What models and guides are built from.

Make a part in `__init__`, and call it in `forward`. One with no formula or labels does nothing.
`Words` and `Labels` are called inside the plate of documents, and the others above it.
"""

from pyro_scholar.core.objective import PriorWeight, WordDropout
from pyro_scholar.data.batch import Batch
from pyro_scholar.parts.groups import nest
from pyro_scholar.parts.keywords import Keywords
from pyro_scholar.parts.labels import Censored, Labels
from pyro_scholar.parts.meaning import Meaning
from pyro_scholar.parts.positions import leading_axis
from pyro_scholar.parts.priors import Deviations, RandomWalk, Topics, as_matrix, start_values
from pyro_scholar.parts.roles import Content, Interactions, Prevalence
from pyro_scholar.parts.schema import Schema
from pyro_scholar.parts.timeline import Timeline
from pyro_scholar.parts.vectors import BagOfVectors, whitened_vectors
from pyro_scholar.parts.words import BagOfWords, BatchNorm, Words

__all__ = [
    "BagOfVectors",
    "BagOfWords",
    "Batch",
    "BatchNorm",
    "Censored",
    "Content",
    "Deviations",
    "Interactions",
    "Keywords",
    "Labels",
    "Meaning",
    "Prevalence",
    "PriorWeight",
    "RandomWalk",
    "Schema",
    "Timeline",
    "Topics",
    "WordDropout",
    "Words",
    "as_matrix",
    "leading_axis",
    "nest",
    "start_values",
    "whitened_vectors",
]
