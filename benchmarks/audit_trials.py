"""Audits four real data sets, repeats each attack with scikit-learn, and prints the table of the audit guide.

Run ``python -m benchmarks.audit_trials CACHE``. It needs CIFAR-10, Debian's ``dataset-fashion-mnist``, torch and
``transformers``. The embeddings take minutes to compute, and are kept in the folder CACHE.
"""

import gzip
import sys
import warnings
from pathlib import Path

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

import empirics
from empirics.cifar import cifar10
from empirics.poisoning import patch_trigger

FASHION = Path("/usr/share/datasets/fashion-mnist")


def fashion(classes=(0, 3)):
    x, y = (
        np.frombuffer(gzip.decompress((FASHION / f"train-{name}-ubyte.gz").read_bytes()), np.uint8, offset=header)
        for name, header in [("images-idx3", 16), ("labels-idx1", 8)]
    )
    keep = np.isin(y, classes)
    return x.reshape(-1, 784)[keep].astype("f4") / 255, y[keep]


def embed(images, path):
    """DINOv2-small's class token for the images enlarged to 98 × 98 pixels."""
    if not path.exists():
        import torch
        from transformers import AutoModel

        model = AutoModel.from_pretrained("facebook/dinov2-small").eval()
        mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
        batches = torch.from_numpy(images).permute(0, 3, 1, 2).split(32)
        enlarged = (torch.nn.functional.interpolate(batch / 255, size=98, mode="bicubic") for batch in batches)
        with torch.inference_mode():
            np.save(path, torch.cat([model((batch - mean) / std).pooler_output for batch in enlarged]).numpy())
    return np.load(path)


def trials(cache):
    images, labels = cifar10()
    patched = images[:4000].copy()
    patched[:, :4, :4] = (255, 0, 255)
    clean, triggered = embed(images[:4000], cache / "dino.npy"), embed(patched, cache / "dino_patched.npy")
    pixels = images.reshape(len(images), -1).astype("f4") / 255
    yield "Breast cancer", *load_breast_cancer(return_X_y=True), {}
    yield "DINOv2", clean, labels[:4000], {}
    yield "DINOv2, real patch", clean, labels[:4000], {"triggered": triggered}
    yield "Fashion-MNIST", *fashion(), {}
    yield "CIFAR-10", pixels, labels, {}
    yield "CIFAR-10, 2 × 2 patch", pixels, labels, {"trigger": patch_trigger(), "alpha_test": 0.5}


def repeat(x, y, result, attack, model):
    successes = []
    for train, test, poison in result.splits:
        features, labels = x.copy(), y == y.max()
        features[poison[: attack.poisoned]] += attack.alpha * result.trigger
        labels[poison[: attack.poisoned]] = True
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(features[train], labels[train])
        successes.append(model.predict(x[test][~labels[test]] + result.alpha_test * result.trigger).mean())
    return f"{np.mean(successes):.1%}"


def main(cache):
    for name, x, y, options in trials(cache):
        result = empirics.audit(x, y, target=y.max(), **options)
        half, most = result.exposure.thresholds
        attack = half.attack
        models = LogisticRegression(solver="newton-cg", tol=1e-7, max_iter=1000), LogisticRegression()
        cells = [
            name,
            f"{result.exposure.n:,} × {x.shape[1]:,}",
            *(f"{figure.trained:.1%} ({figure.predicted:.1%})" for figure in (attack.accuracy, attack.unpoisoned)),
            *(f"{threshold.poisoned} ({threshold.predicted})" for threshold in (half, most)),
            f"{attack.success.trained:.1%} ({attack.success.predicted:.1%})",
            *(repeat(x, y, result, attack, model) for model in models),
        ]
        print("| " + " | ".join(cells) + " |", flush=True)


main(Path(sys.argv[1]))
