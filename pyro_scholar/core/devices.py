"""Which device a setting names."""

import os
import re

import torch

from pyro_scholar.errors import InputError, Option, must_be


def find_device(name: object) -> torch.device:
    """A usable device. A bare "cuda" is the GPU that a launcher gave this process, or the first."""
    if not re.fullmatch(r"cpu|cuda(:\d+)?", str(name)):
        raise must_be("device", '"cpu", "cuda" or such as "cuda:1"', name)
    device = torch.device(str(name))
    if device.type == "cuda":
        index = int(os.environ.get("LOCAL_RANK", 0)) if str(name) == "cuda" else device.index
        if index >= (found := torch.cuda.device_count()):
            problem = f" needs GPU {index}, and torch finds {found} GPUs."
            raise InputError(Option("device", name), problem)
        return torch.device("cuda", index)
    return device
