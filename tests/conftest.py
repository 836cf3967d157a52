import torch

# The tests' tensors are tiny, so more threads only wait for each other.
torch.set_num_threads(1)
