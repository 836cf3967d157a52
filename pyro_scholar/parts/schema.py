"""The schema that a model is given: the corpus's facts, and the default priors' scales."""

import math
from functools import cached_property

from scipy import sparse
from torch import Tensor

from pyro_scholar.data.batch import Batch
from pyro_scholar.data.schema import CorpusSchema


class Schema(CorpusSchema):
    """What a model is told of the corpus when it is built: its sizes, its words and its columns.

    Ask for columns in `__init__`, and read them from each batch as `batch[column]`. `__init__` runs
    again when a saved model is loaded, with no documents at hand, so read the training corpus only
    inside `remember` or `tensor`. The schema is sealed once the model and the guide are built.

    Attributes:
        n_topics, n_words, n_documents, mean_length, vocabulary, recipe: Sizes and settings.
        word_counts, document_counts: For each word, its tokens and the documents that have it.
        frequencies, background: Each word's smoothed share of the tokens, and its log.
        prior_scale: The standard deviations of r.
        topic_scale: The prior standard deviations of the topics, which are narrower for rare words.
        word_vectors: Words x dimensions, or None.
        start: Topics x words: where the topics start, for a guide.
    """

    @cached_property
    def prior_scale(self) -> Tensor:
        """The standard deviations of r, by the Laplace approximation to Dirichlet(alpha)."""
        variance = (1 - 1 / self.n_topics) / self.recipe.alpha
        return self.word_counts.new_full([self.n_topics], math.sqrt(variance))

    @cached_property
    def word_scale(self) -> Tensor:
        """For each word, from 0 to 1: how free its deviations are. Rare words are held closer."""
        documents = self.document_counts + 0.5
        return documents / (documents + self.recipe.rare_word_shrinkage / self.word_counts.sum())

    @cached_property
    def topic_scale(self) -> Tensor:
        """The prior standard deviations of the topics, K x V."""
        return (self.recipe.deviation_scale * self.word_scale).repeat(self.n_topics, 1)

    @cached_property
    def idf(self) -> Tensor:
        """Each word's inverse document frequency, smoothed as in scikit-learn."""
        return 1 + ((1 + self.n_documents) / (1 + self.document_counts)).log()

    def blank_batch(self) -> Batch:
        """Two documents of which nothing is known, for a run of the model that needs none."""
        return self.blank(sparse.csr_matrix((2, self.n_words))).batch()
