"""ResNet-18 (He et al., 2016) for 32 × 32 images and two classes."""

import torch
from torch import Tensor, nn

from backdoor_theory.errors import InputError


def _convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs))


class Block(nn.Module):
    """Two 3 × 3 convolutions and a shortcut around them."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.first = _convolution(inputs, outputs, 3, stride)
        self.second = _convolution(outputs, outputs, 3)
        self.shortcut: nn.Module = nn.Identity()
        if stride > 1:
            # This is a strided 1 × 1 convolution. Written as one, it crashes torch 2.13 on narrow channels-last input.
            self.shortcut = nn.Sequential(nn.AvgPool2d(1, stride), _convolution(inputs, outputs, 1))

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x).relu_()).add_(self.shortcut(x)).relu_()


def resnet18(width: int = 64, generator: torch.Generator | None = None) -> nn.Sequential:
    """The paper's network: a 3 × 3 stem, no max-pool and one output.

    It maps images of shape ``(n, 3, 32, 32)`` to ``n`` scores, which are positive for class +1. The four stages have
    1, 2, 4 and 8 times `width` channels. The weights are drawn from `generator`, or else from torch's global one.
    """
    if width < 1:
        raise InputError(f"width must be at least 1, not {width}")
    with torch.device("meta"):  # so that building the layers draws no random numbers
        layers = [_convolution(3, width, 3), nn.ReLU(inplace=True), Block(width, width), Block(width, width)]
        for channels in (2 * width, 4 * width, 8 * width):
            layers += [Block(channels // 2, channels, stride=2), Block(channels, channels)]
        network = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8 * width, 1), nn.Flatten(0))
    for layer in network.to_empty(device="cpu").modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu", generator=generator)
        elif isinstance(layer, nn.BatchNorm2d):
            layer.reset_parameters()
        elif isinstance(layer, nn.Linear):
            for weights in layer.parameters():
                nn.init.uniform_(weights, -(layer.in_features**-0.5), layer.in_features**-0.5, generator)
    return network
