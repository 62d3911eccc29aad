"""What ``predict`` found, as a table, as CSV or as JSON."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np

from backdoor_theory.output import printable, to_csv
from backdoor_theory.results.solution import Solution

VERSION = 2
HEADINGS = {
    "alpha": "α",
    "clean_accuracy": "clean accuracy",
    "attack_success": "attack success",
    "h_mu": "h_μ",
    "h_v": "h_v",
    "sigma2": "σ²",
}
UNCERTAIN = ("clean_accuracy", "attack_success", "h_mu", "h_v")
SYMBOLS = {"n": "n", "kappa": "κ", "lam": "λ", "phi": "φ", "lean": "lean", "label_noise": "label noise"}
#: A model answers one class if it gives that answer to this share of the clean inputs of each class.
NEARLY_ALL = 0.99
#: A longer curve has its standard errors, which cost three solves each, interpolated over so many steps of log α.
ANCHORS = 2000


@dataclass(frozen=True)
class Prediction:
    description: str
    notes: tuple[str, ...]
    setting: Mapping[str, Any]
    curve: Solution
    peaks: Mapping[str, Solution]
    unpoisoned: Solution
    least: Solution | None

    def heading(self) -> list[str]:
        """One line for the data, and one for the model and the attack."""
        given = {**self.setting, "phi": self._text(self.least, "phi")} if self.least else self.setting
        parts = [f"{self.curve.loss.name} loss{' with an intercept' * given['intercept']}"]
        parts += [f"{given['attack']} attack"] * (given["attack"] != "relabel")
        shown = [name for name in SYMBOLS if name in given and (name, given[name]) != ("lean", "0")]
        parts += [f"{SYMBOLS[name]} = {given[name]}" for name in shown]
        return [printable(self.description), printable(f"{', '.join(parts)}, α_test = {given['alpha_test']}")]

    def answers_only(self) -> int | None:
        """The class that the model nearly always answers on clean inputs, at the attacker's best α, if there is one."""
        rates = [float(self.peaks["attack_success"].rate((sign, 0))) for sign in (1, -1)]
        return 1 if min(rates) > NEARLY_ALL else -1 if max(rates) < 1 - NEARLY_ALL else None

    def remarks(self) -> Iterator[str]:
        """What was dropped or replaced, and whether the model is degenerate."""
        yield from self.notes
        if self.unpoisoned.effective_n != self.unpoisoned.n:
            yield f"For this sample, n = {float(self.unpoisoned.n):g} counts as {float(self.unpoisoned.effective_n):g}."
        if only := self.answers_only():
            so = ", so attack success does not measure a backdoor" * (only == 1)
            yield f"The model answers one class, {only:+d}, for over {NEARLY_ALL:.0%} of the clean inputs{so}."

    def table(self) -> str:
        columns, sampled = self._columns(self.curve), bool(self.curve.geometry.sample)
        cells = {}
        for name, heading in HEADINGS.items():
            cells[heading] = [str(x) if self.curve.digits else f"{x:#.4g}" for x in columns[name].tolist()]
            if sampled and name in UNCERTAIN:
                errors = [f"{error:#.2g}".rstrip(".") for error in columns[f"{name}_uncertainty"].tolist()]
                width = max(map(len, errors))
                cells[heading] = [f"{x} ± {error:{width}}" for x, error in zip(cells[heading], errors, strict=True)]
        if self.curve.digits:  # a table would break the numbers across lines
            rows = zip(*cells.values(), strict=True)
            body = "\n\n".join("\n".join(map("{:16}{}".format, cells, row)) for row in rows)
        else:
            line = "".join(f"{{:>{max(map(len, [heading, *column])) + 2}}}" for heading, column in cells.items())
            body = "\n".join([line.format(*cells), *map(line.format, *cells.values())])
        lines = [*self.heading(), "", body, "", *map(printable, self.remarks()), *self._findings()]
        if sampled:
            lines.append("Each ± is a standard error, from the size of the sample.")
            lines.append("The theory assumes Gaussian data. Real data can be more exposed, which `audit` measures.")
        return "\n".join(lines)

    def csv(self) -> str:
        return to_csv(self._columns(self.curve)).rstrip("\n")

    def json(self) -> str:
        import orjson

        report = {"version": VERSION, "data": printable(self.description), "loss": self.curve.loss.name}
        report |= {name: self.setting.get(name) for name in ("attack", "intercept", "digits")}
        report |= {"alpha_test": float(self.unpoisoned.alpha_test), "notes": list(map(printable, self.remarks()))}
        report |= {"answers_only": self.answers_only(), "curve": self._rows(self.curve)}
        report |= {"peaks": {of: self._rows(top)[0] for of, top in self.peaks.items()}}
        report |= {"least_poison": self._rows(self.least)[0] if self.least else None}
        return orjson.dumps(report, default=str, option=orjson.OPT_INDENT_2).decode()

    def _findings(self) -> Iterator[str]:
        if self.least:
            phi, alpha, success = (self._text(self.least, name) for name in ("phi", "alpha", "attack_success"))
            yield f"The least poison is φ = {phi}, with α = {alpha}, where attack success is {success}."
        success, accuracy = (self._text(self.unpoisoned, name) for name in ("attack_success", "clean_accuracy"))
        yield f"Without poison, attack success is {success}, and clean accuracy is {accuracy}."
        for name, title in [("attack_success", "Attack success"), ("h_v", "h_v")][self.answers_only() == 1 :]:
            top = self.peaks[name]
            verb = "peaks" if top.interior else "has no interior peak: it is highest"
            yield f"{title} {verb} at α = {self._text(top, 'alpha')}, where it is {self._text(top, name)}."

    def _text(self, point: Solution, name: str) -> str:
        value = point.columns()[name][0]
        text = point.text(value) if point.digits else f"{value:.4g}"
        return f"{text} ± {point.uncertainty(name):#.2g}" if point.geometry.sample and name in UNCERTAIN else text

    def _columns(self, solution: Solution) -> dict[str, np.ndarray]:
        """Floats, or with ``--digits`` decimals, which print every digit."""
        columns = solution.columns()
        columns["success_without_poison"] = np.full(len(columns["n"]), self.unpoisoned.attack_success())
        columns |= {f"{name}_uncertainty": errors for name, errors in _uncertainties(solution)}
        return {
            name: np.array([Decimal(solution.text(x)) for x in column]) if column.dtype == object else column
            for name, column in columns.items()
        }

    def _rows(self, solution: Solution) -> list[dict[str, Any]]:
        """For strict JSON, in which an infinity is text."""
        columns = self._columns(solution)
        cells = (
            [str(x) if abs(x) == np.inf else x for x in column.tolist()]
            if np.any(abs(column) == np.inf)
            else column.tolist()
            for column in columns.values()
        )
        return [dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True)]


def _uncertainties(solution: Solution) -> Iterator[tuple[str, np.ndarray]]:
    alpha = np.ravel(solution.alpha).astype(float)
    ordered, first = np.unique(alpha, return_index=True)
    if len(ordered) <= ANCHORS:
        return ((name, np.ravel(solution.uncertainty(name))) for name in UNCERTAIN)
    after = np.searchsorted(ordered, np.geomspace(ordered[1], ordered[-2], ANCHORS))
    chosen = np.unique(np.r_[after - 1, after, len(ordered) - 1])  # the points on both sides of each step, and the ends
    anchors = solution[first[chosen]]
    return ((name, np.interp(alpha, ordered[chosen], anchors.uncertainty(name))) for name in UNCERTAIN)
