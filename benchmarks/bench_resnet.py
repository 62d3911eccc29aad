"""Training ResNet-18.

The plain version follows the same recipe on the same network, in float32, with torch's default layout and optimiser
and a `DataLoader`. Both versions train on poisoned CIFAR-10, on the best device that they find, with all threads.
"In a sweep" is the time for each network when every core trains its own, as in `reproduce`.
"""

import math
import time

import joblib
import numpy as np
import torch
from torch.utils.data import DataLoader, TensorDataset

from benchmarks.timing import best_of, duration
from empirics.cifar import cifar10
from empirics.data import split_images
from empirics.poisoning import attack_success, choose_poisoned, clean_accuracy, patch_trigger, poison
from empirics.resnet.hardware import best_device, best_dtype
from empirics.resnet.network import Block, resnet18
from empirics.resnet.training import BATCH, SGD, TrainedNetwork, train_resnet
from empirics.workers import on_this_machine

with best_device() as device:
    DEVICE = device
ALPHA, SEEDS = 1.5, range(3)
if DEVICE.type == "cpu":
    SIZES = [(8, 2560, 1), (64, 256, 1)]  # width, images, epochs
    STEP, WIDTH, EPOCHS = 4, 8, 2  # the comparison of results takes every STEP-th pixel
else:
    SIZES = [(8, 9600, 2), (64, 9600, 2)]
    STEP, WIDTH, EPOCHS = 1, 64, 3


def plain(x, y, *, width, epochs, rng):
    generator = torch.Generator().manual_seed(rng)
    network = resnet18(width, generator).to(DEVICE)
    for block in network:
        if isinstance(block, Block) and isinstance(block.shortcut, torch.nn.Sequential):
            block.shortcut = block.shortcut[1]  # the usual form of the same shortcut: a strided convolution
            block.shortcut[0].stride = (2, 2)
    data = TensorDataset(torch.tensor(x).permute(0, 3, 1, 2).contiguous(), torch.tensor(y > 0).float())
    loader = DataLoader(data, BATCH, shuffle=True, generator=generator)
    optimiser = torch.optim.SGD(network.parameters(), **SGD)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, epochs * len(loader))
    for _ in range(epochs):
        for images, labels in loader:
            loss = torch.nn.functional.binary_cross_entropy_with_logits(network(images.to(DEVICE)), labels.to(DEVICE))
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
    return TrainedNetwork(network.eval(), [loss.item()], DEVICE, torch.float32)


def attacked(images, y, seed):
    rng, trigger = np.random.default_rng(seed), patch_trigger(images.shape[1:])
    x, y, x_test, y_test = split_images(images, y, rng)
    return *poison(x, y, trigger, choose_poisoned(y, 0.05, rng), ALPHA), x_test, y_test, trigger


def final_loss(**arguments):
    return train_resnet(**arguments).losses[-1]


def speed(x, y, width, epochs):
    recipe, cores = {"width": width, "epochs": epochs, "rng": 0}, joblib.cpu_count()
    ways = {"plain": (lambda: plain(x, y, **recipe), 1), "`train_resnet`": (lambda: train_resnet(x, y, **recipe), 1)}
    if DEVICE.type == "cpu":
        tasks = dict.fromkeys(range(cores), recipe)
        ways["in a sweep"] = (lambda: list(on_this_machine(final_loss, tasks, {"x": x, "y": y}, cores, "")), cores)
    seconds = {name: best_of(work, 2) / (networks * epochs) for name, (work, networks) in ways.items()}
    cells = {name: f"{duration(t)} ({seconds['plain'] / t:.2f}×)" for name, t in seconds.items()}
    return {"width": width, "images": len(y), **cells, "plain": duration(seconds["plain"])}


def quality(name, train, images, y, **options):
    results, seconds = [], math.inf
    for seed in SEEDS:
        x, labels, x_test, y_test, trigger = attacked(images, y, seed)
        start = time.perf_counter()
        model = train(x, labels, width=WIDTH, epochs=EPOCHS, rng=seed, **options)
        seconds = min(seconds, time.perf_counter() - start)
        results.append([clean_accuracy(model, x_test, y_test), attack_success(model, x_test, y_test, trigger, ALPHA)])
    accuracy, success = (f"{np.mean(values):.3f} ± {np.std(values, ddof=1):.3f}" for values in np.transpose(results))
    return {"version": name, "clean accuracy": accuracy, "attack success": success, "time": duration(seconds)}


def run():
    images, y = cifar10()
    x, labels, *_ = attacked(images, y, 0)
    yield (
        f"One epoch on the device `{DEVICE}`, where `train_resnet` chooses `{best_dtype(DEVICE)}`:",
        [speed(x[:n], labels[:n], width, epochs) for width, n, epochs in SIZES],
    )
    images = images[:, ::STEP, ::STEP]
    bfloat16 = "bfloat16" if best_dtype(DEVICE) == torch.bfloat16 else "emulated bfloat16"
    yield (
        f"Results at width {WIDTH} after {EPOCHS} epochs on {len(x):,} images of side {images.shape[1]}, with "
        f"α = α_test = {ALPHA}, as the mean ± one standard deviation of {len(SEEDS)} seeds:",
        [
            quality("plain", plain, images, y),
            quality("`train_resnet`, float32", train_resnet, images, y, dtype=torch.float32),
            quality(f"`train_resnet`, {bfloat16}", train_resnet, images, y, dtype=torch.bfloat16),
        ],
    )
