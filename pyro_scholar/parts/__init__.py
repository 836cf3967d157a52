"""What models and guides are built from."""

from pyro_scholar.data.batch import Batch
from pyro_scholar.data.schema import Schema
from pyro_scholar.parts.batch_norm import BatchNorm
from pyro_scholar.parts.covariates import Content, Interactions, Prevalence
from pyro_scholar.parts.labels import Labels
from pyro_scholar.parts.priors import Deviations, RandomWalk, Topics
from pyro_scholar.parts.words import BagOfWords, Words

__all__ = [
    "BagOfWords",
    "Batch",
    "BatchNorm",
    "Content",
    "Deviations",
    "Interactions",
    "Labels",
    "Prevalence",
    "RandomWalk",
    "Schema",
    "Topics",
    "Words",
]
