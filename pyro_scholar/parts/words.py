"""The likelihood of a document's words, and the paper's batch norm on its logits."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from pyro.distributions import TorchDistribution, constraints
from torch import Tensor, nn
from torch.nn.functional import batch_norm

from pyro_scholar.core.objective import plain_share
from pyro_scholar.data.batch import Batch
from pyro_scholar.data.text.counts import SparseCounts
from pyro_scholar.parts.schema import Schema

MOMENTUM = 0.001  # of the paper's batch norm
EPSILON = 0.001  # that it adds to each variance
HALVING = 10  # steps after which our momentum has fallen from 1 to a half


class Words(nn.Module):
    """p(words | eta): a `BagOfWords`, with the recipe's fading batch norm on eta in training.

    Call it as `words(eta, batch)`.
    """

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        self.recipe = schema.recipe
        self.is_annealed = schema.recipe.anneal_logits > 0
        self.norm = BatchNorm(schema.n_words) if self.is_annealed else None

    def forward(self, eta: Tensor, batch: Batch) -> BagOfWords:
        plain = plain_share(self.recipe, batch.progress)
        if self.norm is not None and plain < 1:
            probs = torch.lerp(self.norm(eta).softmax(-1), eta.softmax(-1), plain)
            eta = (probs + 1e-10).log()
        return BagOfWords(eta, batch.lengths)


class BatchNorm(nn.Module):
    """Batch norm with a learned shift and its scale fixed at 1.

    The paper's momentum is 0.001, at which the running statistics of a short fit are still mostly
    their initial values. Here the momentum starts at 1 and falls to that.
    """

    reads_whole_batch = True

    def __init__(self, size: int) -> None:
        super().__init__()
        self.statistics = nn.Buffer(torch.stack([torch.zeros(size), torch.ones(size)]))
        self.updates = nn.Buffer(torch.zeros(()))
        self.shift = nn.Parameter(torch.zeros(size))

    def forward(self, x: Tensor) -> Tensor:
        # In training, batch_norm overwrites this copy with the batch's own mean and variance.
        statistics = self.statistics.clone()
        mean, variance = statistics
        ones = torch.ones_like(mean)  # without a weight, CUDA's kernel gives the shift no gradient
        rows = x.flatten(0, -2)
        rows = batch_norm(rows, mean, variance, ones, self.shift, self.training, 1.0, EPSILON)
        if self.training:
            momentum = (HALVING / (HALVING + self.updates)).clamp(min=MOMENTUM)
            self.statistics.lerp_(statistics, momentum)
            self.updates.add_(1)
        return rows.view_as(x)


class BagOfWords(TorchDistribution):
    """Counts of tokens drawn independently from softmax(logits).

    `log_prob` is that of the token sequence: a multinomial's without its constant coefficient,
    which is what perplexity needs. Documents may differ in length.
    `lengths`, one for each document, is needed only to sample.
    """

    arg_constraints: ClassVar[dict[str, Any]] = {}
    support = constraints.independent(constraints.nonnegative_integer, 1)

    def __init__(self, logits: Tensor, lengths: Tensor | None = None) -> None:
        self.logits, self.lengths = logits, lengths
        super().__init__(logits.shape[:-1], logits.shape[-1:], validate_args=False)

    @property
    def probs(self) -> Tensor:
        return self.logits.softmax(-1)

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> BagOfWords:
        if tuple(batch_shape) == self.batch_shape:
            return self
        return BagOfWords(self.logits.expand(*batch_shape, -1), self.lengths)

    def log_prob(self, value: Tensor) -> Tensor:
        counts = getattr(value, "counts", None)
        if counts is not None and self.logits.shape == value.shape:
            return _SparseLogProb.apply(self.logits, counts)
        return (value * self.logits.log_softmax(-1)).sum(-1)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        if self.lengths is None:
            raise ValueError("To sample words, give BagOfWords the documents' lengths.")
        shape = self.shape(torch.Size(sample_shape))
        probs = self.probs.detach().expand(shape).reshape(-1, shape[-1])
        counts = torch.zeros_like(probs)
        for row, length in enumerate(self.lengths.expand(shape[:-1]).flatten().tolist()):
            if length:
                tokens = torch.multinomial(probs[row], int(length), replacement=True)
                counts[row] = tokens.bincount(minlength=shape[-1])
        return counts.reshape(shape)


class _SparseLogProb(torch.autograd.Function):
    """The same sum with one softmax and one scaling, where autograd makes five dense passes.

    The gradient with respect to the logits is: observed counts - length x probabilities.
    """

    @staticmethod
    def forward(ctx: Any, logits: Tensor, counts: SparseCounts) -> Tensor:
        probs = logits.softmax(-1)
        ctx.counts, ctx.probs = counts, probs
        ctx.save_for_backward(logits)
        observed = probs.take(counts.cells)
        # Near underflow its log is not exact. On a GPU, even to ask would mean a wait.
        if not observed.is_cpu or bool((observed < 1e-30).any()):
            return counts.row_sums(logits.log_softmax(-1).take(counts.cells) * counts.values)
        return counts.row_sums(observed.log() * counts.values)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        # The first pass overwrites the probabilities, so any second one makes them again.
        probs = ctx.saved_tensors[0].softmax(-1) if ctx.probs is None else ctx.probs
        counts, ctx.probs = ctx.counts, None
        result = probs.mul_((-grad * counts.lengths)[:, None])
        # No cell comes twice, so this has one result on a GPU too.
        result.view(-1).index_add_(
            0, counts.cells, grad.index_select(0, counts.rows) * counts.values
        )
        return result, None
