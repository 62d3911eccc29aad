"""Which device trains, in which precision, and on how many threads."""

import multiprocessing
from collections.abc import Iterator
from contextlib import contextmanager

import torch


def best_device() -> torch.device:
    """CUDA, else MPS, else the CPU. The worker processes of one parent take its GPUs in turn."""
    if torch.cuda.is_available():
        return torch.device("cuda", _worker_number() % torch.cuda.device_count())
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def best_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware computes in it, and float32 elsewhere, since emulating it is far slower."""
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        native = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.bfloat16 if native else torch.float32


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """torch keeps a thread count of its own, and training magnifies the rounding that depends on it."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _worker_number() -> int:
    """1, 2, 3, … in the children of a process, in the order of their start; 0 in the main process."""
    return sum(multiprocessing.current_process()._identity)
