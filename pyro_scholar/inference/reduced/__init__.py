"""The posterior of the small global latents, sampled after SVI has found the topics.

`split` finds from the model's trace what is held, and how the rest reaches the documents.
`documents` integrates out their latents, which leaves a `Quadratic`. `small` is the model that
remains, `chains` samples it, and `sampler` takes those steps in turn and checks the result.
"""
