import gc

import torch

# The tests' tensors are tiny, so more threads only wait for each other.
torch.set_num_threads(1)


def pytest_configure(config):
    # Fits in tests are cut short on purpose. Tests that expect a warning ask for it themselves.
    config.addinivalue_line("filterwarnings", "ignore::pyro_scholar.errors.VerdictWarning")


def pytest_collection_finish():
    # Or every full collection of garbage would walk all that the imports made.
    gc.freeze()
