"""The exact witnesses are real models, and the numbers that the manual quotes are right."""

import math

import pytest
from sympy import Rational

import backdoor_theory as bt
from verification import cases, plots, trained


@pytest.mark.parametrize("case", [cases.PLANE, cases.TILTED_PLANE, cases.THREE_AXES, cases.TILTED_EXAMPLE])
def test_exact_values_agree_with_the_general_solver(case):
    solution = case.solve(alpha=2.5, closed_form=False)
    for name, field in [("h-mu", solution.h_mu), ("h-v", solution.h_v), ("sigma2", solution.sigma2)]:
        exact = bt.symbolic.formula(name).expression.xreplace(case.at(Rational(5, 2)))
        assert float(exact) == pytest.approx(field, rel=1e-11)


def test_the_dip_in_the_setting_of_figure_4():
    curve = cases.FIGURE_4.solve(alpha=[0, 2.661040, math.inf]).clean_accuracy
    assert curve == pytest.approx([0.724528, 0.694099, 0.746771], abs=1e-6)


def test_the_peaks_in_the_plane():
    places = [cases.PLANE.peak(of=of).alpha for of in ("attack_success", "h_v")]
    assert places == pytest.approx([math.sqrt(16 / 3), math.sqrt(96 / 11)])


def test_the_figures_are_drawn(tmp_path, monkeypatch):
    monkeypatch.setattr(trained, "SEEDS", 2)
    plots.save(tmp_path)
    assert len(list(tmp_path.glob("*.png"))) == sum(map(len, plots.DRAWINGS.values()))
