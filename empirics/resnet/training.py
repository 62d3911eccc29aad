"""The paper's training recipe (Appendix D)."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn

from backdoor_theory.errors import ConvergenceError, InputError
from backdoor_theory.validation import as_array
from empirics.resnet.hardware import best_device, best_dtype
from empirics.resnet.network import resnet18

BATCH = 128
SGD: dict[str, Any] = {"lr": 0.05, "momentum": 0.9, "weight_decay": 5e-4}


@dataclass(frozen=True)
class TrainedNetwork:
    """A classifier: called on images of shape ``(n, height, width, 3)``, it gives scores, positive for class +1."""

    network: nn.Module
    losses: list[float]
    """The mean training loss of each epoch."""
    device: torch.device
    dtype: torch.dtype
    """The precision of training. Scores are always computed in float32."""

    @torch.inference_mode()
    def __call__(self, x: ArrayLike) -> NDArray[np.float32]:
        return torch.cat([self.network(batch) for batch in _images(x, self.device).split(BATCH)]).cpu().numpy()


def train_resnet(
    x: ArrayLike,
    y: ArrayLike,
    *,
    width: int = 64,
    epochs: int = 50,
    rng: np.random.Generator | int | None = None,
    device: torch.device | str | None = None,
    dtype: torch.dtype | None = None,
) -> TrainedNetwork:
    """Train :func:`resnet18` on the logistic loss, by the paper's recipe.

    That is SGD on batches of 128, with momentum 0.9, weight decay 5e-4, and a learning rate that falls from 0.05 to 0
    along a cosine. On one CPU with one number of threads, a seed repeats exactly.

    :param x: scaled and centred images, of shape ``(n, height, width, 3)``.
    :param y: their labels, −1 and +1.
    :param rng: decides the initial weights and the order of the batches.
    :param device: by default CUDA, else MPS, else the CPU.
    :param dtype: of the activations; the weights stay in float32. By default bfloat16 where the hardware has it.
    :raises ConvergenceError: if the loss stops being finite.
    """
    if device is None:
        with best_device() as chosen:
            return train_resnet(x, y, width=width, epochs=epochs, rng=rng, device=chosen, dtype=dtype)
    device = torch.device(device)
    dtype = dtype or best_dtype(device)
    images, labels = _images(x, device), as_array("y", y)
    if labels.shape != images.shape[:1] or not np.isin(labels, (-1, 1)).all():
        raise InputError(f"y must hold the label −1 or +1 for each of the {len(images)} images")
    if epochs < 1:
        raise InputError(f"epochs must be at least 1, not {epochs}")
    if dtype not in (torch.float32, torch.bfloat16):
        raise InputError(f"dtype must be torch.float32 or torch.bfloat16, not {dtype!r}")
    signs = torch.tensor(labels, dtype=torch.float32, device=device)

    generator = torch.Generator().manual_seed(int(np.random.default_rng(rng).integers(2**63)))
    network = resnet18(width, generator).to(device, memory_format=_layout(device))  # type: ignore[call-overload]
    optimiser = torch.optim.SGD(network.parameters(), **SGD, fused=True)
    # Batch norm needs two images, so a single one that is left over joins the last batch.
    starts = list(range(BATCH, len(images) - 1, BATCH))
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, epochs * (len(starts) + 1))
    losses = []
    for epoch in range(1, epochs + 1):
        total = torch.zeros((), device=device)  # read once an epoch, since reading waits for the GPU
        for rows in torch.randperm(len(images), generator=generator).to(device).tensor_split(starts):
            with torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
                scores = network(images[rows])
            loss = nn.functional.softplus(-signs[rows] * scores).mean()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
            total += loss.detach() * len(rows)
        losses.append(total.item() / len(images))
        if not math.isfinite(losses[-1]):
            raise ConvergenceError(f"training diverged: the loss of epoch {epoch} is {losses[-1]}")
    return TrainedNetwork(network.eval(), losses, device, dtype)


def _images(x: ArrayLike, device: torch.device) -> Tensor:
    """All of `x` on the device, with its axes in torch's order."""
    x = as_array("x", x)
    if x.dtype.kind != "f":
        raise InputError("images must be floating-point numbers: divide by 255 and centre them, as split_images does")
    images = np.require(x, np.float32, ["C", "W"])
    if images.ndim != 4 or images.shape[-1] != 3 or not images.size:
        raise InputError(f"images must have the shape (n, height, width, 3), not {images.shape}")
    if not np.isfinite(images).all():
        raise InputError("the images hold values that are not finite")
    return torch.from_numpy(images).permute(0, 3, 1, 2).to(device, memory_format=_layout(device))


def _layout(device: torch.device) -> torch.memory_format:
    """Channels-last is faster, but on MPS it gives batch norm wrong gradients (pytorch/pytorch#175189)."""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last
