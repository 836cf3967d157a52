"""The default guide, whose encoder also reads an embedding of each document.

    q(r | words, e) = Normal(mean, scale)       hidden layer = the usual one + A e / |e|

`embeddings` names a column made by `Corpus.with_embeddings(array)`, or a sentence-transformers
model. New documents need the same column, or are embedded by the same model.

The story is unchanged, as in CombinedTM (Bianchi, Terragni and Hovy 2021). A model embeds only
the start of a long text. Completion perplexity hides the embedding, so compare guides by
`perplexity_bound`. For topics that follow the embeddings, use `Scholar(embeddings=...)` instead.
"""

from pyro.nn import PyroModule
from torch import Tensor, nn
from torch.nn.functional import normalize

from pyro_scholar import InputError, parts

from .amortized import Amortized


class Contextual(Amortized):
    def __init__(
        self, model: PyroModule, schema: parts.Schema, embeddings: str = "embedding"
    ) -> None:
        super().__init__(model, schema)
        if not isinstance(embeddings, str):
            raise InputError(
                "embeddings= must name a column or a sentence-transformers model. To give an "
                "array, fit corpus.with_embeddings(array)."
            )
        self.column = schema.embeddings(embeddings)
        self.from_embeddings = nn.Linear(self.column.size, self.encoder.size, bias=False)
        nn.init.zeros_(self.from_embeddings.weight)  # so training starts as the default guide's

    def context(self, batch: parts.Batch) -> Tensor:
        return self.from_embeddings(normalize(batch[self.column]))
