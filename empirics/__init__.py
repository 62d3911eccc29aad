"""Real models, trained on poisoned data and laid over the theory."""

from typing import TYPE_CHECKING

from backdoor_theory.lazy import exports

if TYPE_CHECKING:
    from empirics.exposure.assess import audit
    from empirics.exposure.report import Audit
    from empirics.linear.path import Fits, Trainer, fit_path
    from empirics.reproduction import reproduce
    from empirics.resnet.network import resnet18
    from empirics.resnet.training import TrainedNetwork, train_resnet

__all__ = ["Audit", "Fits", "TrainedNetwork", "Trainer", "audit", "fit_path", "reproduce", "resnet18", "train_resnet"]
__getattr__, __dir__ = exports(
    __name__,
    {
        "exposure.assess": ["audit"],
        "exposure.report": ["Audit"],
        "linear.path": ["Fits", "Trainer", "fit_path"],
        "reproduction": ["reproduce"],
        "resnet.network": ["resnet18"],
        "resnet.training": ["TrainedNetwork", "train_resnet"],
    },
)
