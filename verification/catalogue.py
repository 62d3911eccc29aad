"""The list of claims, and the verdict that a claim's steps add up to.

To add a claim, write a function under `claim` in any module of ``verification/paper``.
"""

import difflib
import inspect
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any

from backdoor_theory.errors import InputError
from verification import display, paper
from verification.outcomes import Outcome
from verification.steps import Assumed, Exceeds, Fails, Holds, Steps
from verification.verdicts import WORDS, Verdict


@dataclass(frozen=True)
class Claim:
    """A statement, the verdict on record for it, and the steps that lead there."""

    id: str
    #: Where the statement comes from.
    title: str
    says: str
    expected: Verdict
    steps: Callable[[], Steps]
    #: For a false statement, the id of the true one that takes its place.
    correction: str | None = None

    def run(self) -> "Finding":
        """Check every step afresh."""
        steps = list(self.steps())
        checked = [(step, step.run()) for step in steps if not isinstance(step, Assumed)]
        return Finding(self, checked, [step.text for step in steps if isinstance(step, Assumed)])


@dataclass(frozen=True, repr=False)
class Finding:
    """What checking a claim found."""

    claim: Claim
    #: Each step with its `Outcome`.
    checked: list[tuple[Holds | Fails | Exceeds, Outcome]]
    #: The steps that are taken on trust.
    assumed: list[str]

    @property
    def verdict(self) -> Verdict:
        """Refuted by a witness or a wrong formula. A step of a proof that fails leaves the claim undecided."""
        broken = [(step, outcome.verdict) for step, outcome in self.checked if isinstance(step, Holds) and not outcome]
        verdicts = {outcome.verdict for _, outcome in self.checked}
        if any(step.printed and verdict is Verdict.REFUTED for step, verdict in broken):
            return Verdict.REFUTED
        if broken or Verdict.UNDECIDED in verdicts or not verdicts:
            return Verdict.UNDECIDED
        proved = Verdict.PROVED_GIVEN if self.assumed else Verdict.PROVED
        return next((verdict for verdict in (Verdict.REFUTED, Verdict.NUMERICAL) if verdict in verdicts), proved)

    def to_dict(self, certificates: bool = True) -> dict[str, Any]:
        """Everything as plain data."""
        steps = [
            {"text": step.text, "verdict": outcome.verdict, "note": outcome.reason}
            | ({"certificate": outcome.certificate.to_dict()} if certificates and outcome.certificate else {})
            for step, outcome in self.checked
        ]
        about = {key: getattr(self.claim, key) for key in ("id", "title", "says", "expected", "correction")}
        return {**about, "verdict": self.verdict, "steps": steps, "assumed": self.assumed}

    def markdown(self, brief: bool = False) -> str:
        """The verdict and what is assumed, and unless `brief` each step with its certificate or witness."""
        return _show(self, display.MARKDOWN, brief)

    def __repr__(self) -> str:
        return _show(self, display.TEXT, brief=False)

    def _repr_markdown_(self) -> str:
        return self.markdown()


def _show(found: Finding, style: display.Style, brief: bool) -> str:
    claim = found.claim
    heading = style.strong.format(style.prose(f"{claim.title}: {WORDS[found.verdict]}."))
    see = f" The true statement is `{claim.correction}`." if claim.correction else ""
    blocks = [f"{heading} {style.prose(claim.says)}{see}"]
    for number, (step, result) in enumerate([] if brief else found.checked, 1):
        lines = [
            style.prose(f"{step.text} ({WORDS[result.verdict]})."),
            *result.lines(style, getattr(step, "given", ())),
        ]
        blocks.append(f"{number}.".ljust(4) + f"{style.newline}    ".join(lines))
    if found.assumed:
        blocks += ["Assumed:", "\n".join(f"- {style.prose(text)}." for text in found.assumed)]
    return "\n\n".join(blocks)


def claim(
    id: str, title: str, expected: Verdict, correction: str | None = None
) -> Callable[[Callable[[], Steps]], Claim]:
    """Make a claim of a function that yields its steps. The docstring is what the claim says."""
    return lambda steps: Claim(id, title, " ".join(str(inspect.getdoc(steps)).split()), expected, steps, correction)


def claims() -> dict[str, Claim]:
    """Every claim by its id."""
    modules = [import_module(f"{paper.__name__}.{module.name}") for module in pkgutil.iter_modules(paper.__path__)]
    return {value.id: value for module in modules for value in vars(module).values() if isinstance(value, Claim)}


@cache
def verify(id: str) -> Finding:
    """Check the claim with this id. The finding is remembered."""
    known = claims()
    if id not in known:
        near = difflib.get_close_matches(str(id).lower(), known) or known
        raise InputError(f"there is no claim {id!r}; try {', '.join(near)}")
    return known[id].run()
