"""Training and theory on the paper's synthetic data, where μ and v are orthogonal unit eigenvectors of C."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from scipy.special import ndtr

import backdoor_theory as bt
from backdoor_theory.output import Rows
from backdoor_theory.validation import Floats
from empirics.agreement import Agreement, compare
from empirics.experiment import Experiment, Result
from empirics.linear.path import fit_path
from empirics.poisoning import choose_poisoned

Curves = dict[str, Floats]


@dataclass(frozen=True)
class Case:
    """One setting, by default that of Figure 4. C has the eigenvalue `var_mu` along μ, `var_v` along v, and else 1."""

    loss: str = "squared"
    p: int = 300
    n: int = 5000
    lam: float = 0.5
    phi: float = 0.2
    var_mu: float = 2.0
    var_v: float = 1.0

    @property
    def geometry(self) -> bt.Geometry:
        return bt.Geometry.from_spectrum([self.var_mu, self.var_v, 1], [1, 0, 0], [0, 1, 0], [1, 1, self.p - 2])

    @property
    def problem(self) -> dict[str, Any]:
        """The arguments of ``bt.solve`` and ``bt.peak``."""
        return {"geometry": self.geometry, "loss": self.loss, "n": self.n, "lam": self.lam, "phi": self.phi}

    def theory(self, alpha: ArrayLike) -> Curves:
        solution = bt.solve(**self.problem, alpha=alpha)
        return {name: getattr(solution, name) for name in ("h_mu", "h_v", "sigma2", "clean_accuracy")}

    def compare(self, alpha: ArrayLike, trained: Curves) -> Rows:
        """The rows of the CSV file and of the test of agreement."""
        return compare(alpha, trained, self.theory(alpha), **asdict(self))

    def rows(self, alpha: Floats) -> Rows:
        """The rows of a curve of the theory alone."""
        return [
            {**asdict(self), "quantity": quantity, "alpha": at, "theory": value}
            for quantity, curve in self.theory(alpha).items()
            for at, value in zip(alpha, curve, strict=True)
        ]


def train_gaussian(seed: int, stream: int, repeats: int, alpha: list[float], **settings: Any) -> Curves:
    """Fit `repeats` fresh samples along `alpha`. Accuracy is exact for each model, as if on endless test data."""
    case, rng = Case(**settings), np.random.default_rng([seed, stream])
    geometry = case.geometry
    mean, trigger = geometry.directions

    def fit() -> Floats:
        x, y = geometry.draw(case.n, rng)
        attack = {"trigger": trigger, "poisoned": choose_poisoned(y, case.phi, rng), "alpha": alpha}
        return fit_path(x, y, **attack, loss=case.loss, lam=case.lam, intercept=False).coef

    coef = np.array([fit() for _ in range(repeats)])
    h_mu, sigma2 = coef @ mean, geometry.margin_variance(coef)
    return {"h_mu": h_mu, "h_v": coef @ trigger, "sigma2": sigma2, "clean_accuracy": ndtr(h_mu / np.sqrt(sigma2))}


def train_cases(
    experiment: Experiment, cases: Sequence[Case], alpha: ArrayLike, seeds: list[int], repeats: ArrayLike = 1
) -> list[Curves]:
    """Each case's measurements as (trainings, α), from `repeats` trainings for each seed. No two share a sample."""
    settings = [
        {"seed": seed, "stream": stream, "repeats": int(count), "alpha": np.asarray(alpha).tolist(), **asdict(case)}
        for stream, (case, count) in enumerate(zip(cases, np.broadcast_to(repeats, len(cases)), strict=True))
        for seed in seeds
    ]
    runs = experiment.sweep(train_gaussian, settings)
    groups = (runs[start : start + len(seeds)] for start in range(0, len(runs), len(seeds)))
    return [{name: np.concatenate([run[name] for run in group]) for name in group[0]} for group in groups]


def result(
    figure: Figure,
    findings: Sequence[str],
    cases: Sequence[Case],
    trained: Sequence[Curves],
    theory: Iterable[Mapping[str, Any]] = (),
    **settings: Any,
) -> Result:
    """Judge the models that were `trained` at ``settings["alpha"]``. `theory` holds the other rows that were drawn."""
    points = [row for case, runs in zip(cases, trained, strict=True) for row in case.compare(settings["alpha"], runs)]
    settings = {"cases": [asdict(case) for case in cases], **settings}
    return Result(figure, [*points, *theory], settings, findings, [Agreement.of("Gaussian", points, groups=len(cases))])
