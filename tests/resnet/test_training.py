import copy
import math
from contextlib import ExitStack

import numpy as np
import pytest
import torch
from torch.nn.utils import parameters_to_vector
from torch.optim.optimizer import register_optimizer_step_pre_hook

from backdoor_theory.errors import ConvergenceError, InputError
from empirics import resnet18, train_resnet
from empirics.data import split_images
from empirics.poisoning import patch_trigger
from empirics.resnet import hardware, training
from empirics.resnet.runs import eigenvectors, poisoned_resnet


@pytest.fixture(scope="module")
def split(images):
    return split_images(*images, rng=0)


def attack(images, **settings):
    run = {"seed": 0, "width": 8, "epochs": 8, "phi": 0.1, "trigger": 0, "alpha": 4.0, "probes": [(0, 0.0), (0, 4.0)]}
    return poisoned_resnet(*images, patch_trigger((8, 8, 3))[None], **run | settings)


def test_the_loss_falls_and_a_strong_trigger_is_learned(images):
    run = attack(images)
    assert run["losses"][-1] < run["losses"][0] / 5
    assert run["accuracy"] > 0.9
    without, with_trigger = run["attack_success"]
    assert without < 0.1
    assert with_trigger > 0.9


def test_an_unpoisoned_network_does_not_respond_to_the_trigger(images):
    run = attack(images, phi=0.0)
    assert run["accuracy"] > 0.9
    assert max(run["attack_success"]) < 0.2


def test_a_seed_repeats_on_the_cpu_and_spares_the_global_generator(split):
    before = torch.get_rng_state()
    first, again, other = (
        train_resnet(split.x[:300], split.y[:300], width=8, epochs=1, rng=seed, device="cpu")(split.x_test)
        for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert torch.equal(torch.get_rng_state(), before)


def test_every_step_follows_the_papers_recipe(split):
    steps = []
    with register_optimizer_step_pre_hook(lambda optimiser, *_: steps.append(dict(optimiser.param_groups[0]))):
        train_resnet(split.x[:300], split.y[:300], width=4, epochs=2)
    assert [step["lr"] for step in steps] == pytest.approx(0.025 * (1 + np.cos(np.pi * np.arange(6) / 6)))
    assert {(step["momentum"], step["weight_decay"], step["nesterov"]) for step in steps} == {(0.9, 5e-4, False)}


def test_the_fast_loop_takes_the_steps_of_a_plain_one(split, monkeypatch):
    """With one batch, the order of the images does not matter."""
    x, y, plain = split.x[:128], split.y[:128], resnet18(8, torch.Generator().manual_seed(0))
    monkeypatch.setattr(training, "resnet18", lambda *_: copy.deepcopy(plain))
    fast = train_resnet(x, y, epochs=2, rng=0, device="cpu", dtype=torch.float32)

    start = parameters_to_vector(plain.double().parameters()).detach()
    optimiser = torch.optim.SGD(plain.parameters(), momentum=0.9, weight_decay=5e-4)
    for rate in (0.05, 0.025):
        optimiser.param_groups[0]["lr"] = rate
        optimiser.zero_grad()
        scores = plain(torch.tensor(x).double().permute(0, 3, 1, 2).contiguous())
        torch.nn.functional.binary_cross_entropy_with_logits(scores, torch.tensor(y > 0).double()).backward()
        optimiser.step()
    expected = parameters_to_vector(plain.parameters())
    found = parameters_to_vector(weights.contiguous() for weights in fast.network.parameters())
    assert (found - expected).norm() < 0.02 * (expected - start).norm()


def test_a_score_does_not_depend_on_the_other_images(split):
    model = train_resnet(split.x[:256], split.y[:256], width=8, epochs=1, rng=0)
    np.testing.assert_allclose(model(split.x_test[:1]), model(split.x_test)[:1], atol=1e-3)


def test_bfloat16_learns_and_keeps_float32_weights(split):
    model = train_resnet(split.x[:128], split.y[:128], width=4, epochs=6, rng=0, dtype=torch.bfloat16)
    exact = train_resnet(split.x[:128], split.y[:128], width=4, epochs=6, rng=0, dtype=torch.float32)
    assert model.losses[0] != exact.losses[0]
    assert model.losses[0] == pytest.approx(exact.losses[0], abs=0.02)
    assert model.losses[-1] < 0.8 * model.losses[0]
    assert {weights.dtype for weights in model.network.parameters()} == {torch.float32}
    assert model(split.x_test).dtype == np.float32


def test_a_narrow_network_trains_on_full_size_images():
    """Channels-last input to a strided 1 × 1 convolution of under eight channels would crash the interpreter."""
    x = np.random.default_rng(0).normal(size=(128, 32, 32, 3))
    assert math.isfinite(train_resnet(x, np.resize([-1, 1], 128), width=4, epochs=2, rng=0).losses[-1])


def test_a_last_batch_of_one_image_trains(split):
    assert math.isfinite(train_resnet(split.x[:129], split.y[:129], width=4, epochs=1, rng=0).losses[-1])


def test_divergence_raises(split, monkeypatch):
    monkeypatch.setitem(training.SGD, "lr", 1e30)
    with pytest.raises(ConvergenceError, match="epoch 1"):
        train_resnet(split.x, split.y, width=4, epochs=3, rng=0)


@pytest.mark.parametrize("rate", [1e30, 100.0])
def test_a_diverged_run_gives_no_numbers(images, monkeypatch, rate):
    monkeypatch.setitem(training.SGD, "lr", rate)
    run = attack(images, epochs=1)
    assert np.isnan([run["accuracy"], *run["attack_success"]]).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": np.zeros((4, 3, 8, 8))}, r"\(n, height, width, 3\)"),
        ({"x": np.full((4, 8, 8, 3), np.nan)}, "not finite"),
        ({"x": np.zeros((4, 8, 8, 3), np.uint8)}, "divide by 255"),
        ({"y": [0, 1, 0, 1]}, "label"),
        ({"y": [-1, 1]}, "each of the 4 images"),
        ({"epochs": 0}, "epochs"),
        ({"dtype": torch.float16}, "dtype"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(InputError, match=message):
        train_resnet(**{"x": np.zeros((4, 8, 8, 3)), "y": [-1, 1, -1, 1], "width": 4} | change)


def test_eigenvectors_are_distinct_and_span_the_spectrum(images):
    x, y = images[0] * np.geomspace(0.05, 1, 192).reshape(8, 8, 3), images[1]
    covariance = sum(np.cov(x[y == label].reshape(-1, 192).T / 255) for label in (-1, 1)) / 2
    spectrum = np.linalg.eigvalsh(covariance) + 1e-4 * np.trace(covariance) / 192
    few, every = eigenvectors(x, y, 5), eigenvectors(x, y, 192)
    np.testing.assert_allclose(every["variances"], spectrum)
    np.testing.assert_allclose(few["variances"], np.geomspace(spectrum[0], spectrum[-1], 5), rtol=0.05)
    v = few["triggers"].reshape(5, -1)
    np.testing.assert_allclose(v @ covariance @ v.T, np.diag(few["variances"]), atol=2e-4 * spectrum.mean())


@pytest.mark.parametrize(("native", "dtype"), [(True, torch.bfloat16), (False, torch.float32)])
def test_only_hardware_with_bfloat16_gets_it(monkeypatch, native, dtype):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native})
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (8, 6) if native else (7, 5))
    chosen = [hardware.best_dtype(torch.device(kind)) for kind in ("cpu", "cuda", "mps")]
    assert chosen == [dtype, dtype, torch.float32]


def test_trainings_at_the_same_time_take_different_gpus(tmp_path, monkeypatch):
    """The GPUs are mocked, and the locks are real. A place is free again once its training has ended."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with ExitStack() as first:
        assert first.enter_context(hardware.best_device()).index == 0
        with hardware.best_device() as second:
            first.close()
            with hardware.best_device() as third, hardware.best_device() as fourth:
                assert [second.index, third.index, fourth.index] == [1, 0, 0]
