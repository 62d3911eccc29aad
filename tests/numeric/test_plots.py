"""What `bt.plots` draws."""

import io

import numpy as np
import pytest

import backdoor_theory as bt

GEOMETRY = bt.Geometry.isotropic(100)
PHI, LAM = np.linspace(0.01, 0.2, 4), np.geomspace(0.01, 10, 5)


def test_a_map_finds_its_axes_and_draws_the_values():
    top = bt.peak(GEOMETRY, loss="squared", kappa=0.5, lam=LAM, phi=PHI[:, None], alpha_test=3)
    figure = bt.plots.phase(top, levels=[0.4, 0.3])
    axes, (mesh, contours) = figure.axes[0], figure.axes[0].collections
    assert ("lambda" in axes.get_xlabel(), axes.get_xscale()) == (True, "log")
    assert ("phi" in axes.get_ylabel(), axes.get_yscale()) == (True, "linear")
    assert mesh.get_array().data == pytest.approx(top.attack_success(3))
    assert contours.levels.tolist() == [0.3, 0.4]
    figure.savefig(io.BytesIO())
    assert bt.plots.phase(top, "alpha").axes[0].collections[0].get_array().data == pytest.approx(top.alpha)


def test_a_map_of_a_mixture_takes_its_own_axis_and_values():
    rows = [bt.Component(1 - PHI, 1, (1, 0)), bt.Component(PHI, 1, (-1, 2))]
    s = bt.solve(GEOMETRY, "squared", n=200, lam=LAM[:, None], mixture=rows)
    values = np.where(PHI > 0.15, np.nan, s.rate((-1, 1)))
    axes = bt.plots.phase(s, values, x=("share", PHI)).axes[0]
    assert axes.get_xlabel() == "share"
    assert axes.collections[0].get_array().mask.sum() == 5
    for arguments, message in [({"of": "speed"}, "of must be one of"), ({"x": ("share", [1, 2])}, "does not fit")]:
        with pytest.raises(bt.InputError, match=message):
            bt.plots.phase(s, **arguments)
    with pytest.raises(bt.InputError, match="grid of two parameters"):
        bt.plots.phase(s[0])


def test_a_sample_gets_a_band_of_two_standard_errors():
    geometry = bt.Geometry.from_data(*GEOMETRY.draw(400, 0), np.eye(100)[1])
    s = bt.solve(geometry, "squared", n=400, lam=1, phi=0.1, alpha=[0, 1, 2])
    (band,) = bt.plots.curves(s).axes[2].collections
    assert band.get_paths()[0].vertices[:, 1].max() == pytest.approx(max(s.h_v + 2 * s.uncertainty("h_v")))


def test_a_map_keeps_kappa_and_leaves_out_points_without_a_peak():
    grid = {"kappa": np.linspace(0, 3, 4), "phi": np.linspace(0, 0.4, 3)[:, None]}
    axes = bt.plots.phase(bt.peak(bt.Geometry.isotropic(200), loss="squared", lam=0.1, **grid), "alpha").axes[0]
    assert "kappa" in axes.get_xlabel()
    assert axes.collections[0].get_array().mask.tolist() == [[True] * 4, [False] * 4, [False] * 4]
