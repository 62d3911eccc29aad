"""Figure 6a: attack success on CIFAR-10 at several strengths of the test trigger, with the models of Figure 2.

The paper does not list its test strengths.
"""

from empirics.agreement import Agreement, compare
from empirics.experiment import Experiment, Result
from empirics.figures._drawing import sensitivity
from empirics.figures._logistic import ALPHA_TESTS, ALPHAS, PHI, LogisticStudy, predict


def reproduce(experiment: Experiment) -> Result:
    study = LogisticStudy(experiment)
    success, geometry = study.real()["attack_success"], study.corrected()
    figure, _, findings = sensitivity(ALPHAS, ALPHA_TESTS, success, "Logistic regression")
    rows = []
    for i, alpha_test in enumerate(ALPHA_TESTS):
        theory = {"attack_success": predict(geometry, study.n, alpha_test)["attack_success"]}
        rows += compare(ALPHAS, {"attack_success": success[:, i]}, theory, study.n, alpha_test=alpha_test)
    settings = {"phi": PHI, "alpha": ALPHAS, "alpha_test": ALPHA_TESTS, "seeds": study.seeds, "chosen": ["alpha_test"]}
    return Result(
        figure, rows, {**study.settings, **settings}, findings, [Agreement.of("real/corrected", rows, judged=False)]
    )
