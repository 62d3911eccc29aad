import subprocess
import sys

import pytest
import torch
from torch import nn

import empirics
from backdoor_theory.errors import InputError
from empirics.resnet.network import Block


def test_has_the_papers_number_of_parameters():
    assert sum(weights.numel() for weights in empirics.resnet18(width=64).parameters()) == 11_169_345


def test_the_stem_keeps_the_resolution_and_each_later_stage_halves_it():
    network, shapes = empirics.resnet18(width=4), []
    for layer in [network[0], *(layer for layer in network if isinstance(layer, Block))]:
        layer.register_forward_hook(lambda _, __, output: shapes.append(tuple(output.shape[1:])))
    assert network(torch.ones(2, 3, 32, 32)).shape == (2,)
    assert shapes == 3 * [(4, 32, 32)] + 2 * [(8, 16, 16)] + 2 * [(16, 8, 8)] + 2 * [(32, 4, 4)]


@pytest.mark.parametrize("side", [8, 7])
def test_the_shortcut_is_a_strided_convolution(side):
    pool, (convolution, _) = Block(3, 6, stride=2).shortcut
    x = torch.randn(2, 3, side, side, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(convolution(pool(x)), nn.functional.conv2d(x, convolution.weight, stride=2))


def test_a_generator_decides_every_weight_and_spares_the_global_one():
    before = torch.get_rng_state()
    first, again, other = (empirics.resnet18(4, torch.Generator().manual_seed(s)).state_dict() for s in (1, 1, 2))
    assert torch.equal(torch.get_rng_state(), before)
    torch.testing.assert_close(first, again, rtol=0, atol=0)
    assert not torch.equal(first["0.0.weight"], other["0.0.weight"])


def test_refuses_a_width_of_zero():
    with pytest.raises(InputError, match="width"):
        empirics.resnet18(0)


@pytest.mark.parametrize(
    ("code", "status"),
    [
        ("import empirics; empirics.resnet18()", 1),
        ("from backdoor_theory.cli import main; main(['reproduce', 'fig1', '--scale', 'smoke'])", 2),
    ],
)
def test_without_torch_the_message_says_how_to_install_it(code, status, tmp_path):
    command = [sys.executable, "-c", f"import sys; sys.modules['torch'] = None; {code}"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == status
    assert "pip install 'backdoor-theory[resnet]'" in done.stderr
