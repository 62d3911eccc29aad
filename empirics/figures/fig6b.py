"""Figure 6b: attack success on ResNet-18 at several strengths of the test trigger, with the models of Figure 1."""

from empirics.experiment import Experiment, Result
from empirics.figures._drawing import sensitivity
from empirics.figures._resnet import ALPHA_TESTS, ResNetStudy


def reproduce(experiment: Experiment) -> Result:
    study = ResNetStudy(experiment)
    runs = study.train(study.along_alpha)
    _, success = runs.measured(study.along_alpha)
    figure, rows, findings = sensitivity(study.alphas, ALPHA_TESTS, success, study.caption)
    return Result(figure, rows, runs.settings, [*findings, runs.divergence])
