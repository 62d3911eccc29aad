"""Which device trains, in which precision, and on how many threads."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import torch
from filelock import FileLock, Timeout


@contextmanager
def best_device() -> Iterator[torch.device]:
    """CUDA, else MPS, else the CPU. Processes of one parent that train at the same time take different GPUs."""
    if not torch.cuda.is_available():
        yield torch.device("mps" if torch.backends.mps.is_available() else "cpu")
        return
    # Each training locks the first free place. The system releases the lock of a process that dies.
    for place in count():
        try:
            held = FileLock(Path(tempfile.gettempdir(), f"backdoor-theory-{os.getppid()}-{place}.lock")).acquire(0)
        except Timeout:
            continue
        with held:
            yield torch.device("cuda", place % torch.cuda.device_count())
            return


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
