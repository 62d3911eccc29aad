"""Real models, trained on poisoned data and laid over the theory."""

from typing import TYPE_CHECKING

from backdoor_theory.lazy import exports

if TYPE_CHECKING:
    from empirics.linear.path import Fits, Trainer, fit_path
    from empirics.resnet.network import resnet18
    from empirics.resnet.training import TrainedNetwork, train_resnet

__all__ = ["Fits", "TrainedNetwork", "Trainer", "fit_path", "resnet18", "train_resnet"]
__getattr__, __dir__ = exports(
    __name__,
    {
        "linear.path": ["Fits", "Trainer", "fit_path"],
        "resnet.network": ["resnet18"],
        "resnet.training": ["TrainedNetwork", "train_resnet"],
    },
)
