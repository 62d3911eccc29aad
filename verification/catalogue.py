"""The claims, the graph of which claim uses which, and the verdict that a claim's steps add up to.

To add a claim, write a function under `claim` in any module of ``verification/paper``.
"""

import difflib
import inspect
import pkgutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

from backdoor_theory.errors import InputError
from verification import display, paper
from verification.outcomes import Outcome
from verification.steps import Argued, Assumed, Check, Cited, Holds, Premise
from verification.verdicts import FALSE, HOLDING, WORDS, Verdict

#: What the function of a claim yields: steps to check, premises to take on trust, and the other claims that it uses.
Steps = Iterator["Check | Premise | Claim"]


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
        """Check each of its own steps afresh. The findings of the claims that it uses are remembered.

        :raises InputError: If it uses itself, directly or through other claims.
        """
        return _run(self, users=())


@dataclass(frozen=True, repr=False)
class Finding:
    """What checking a claim found."""

    claim: Claim
    #: Each step with its `Outcome`.
    checked: list[tuple[Check, Outcome]]
    #: What the claim itself takes on trust.
    premises: list[Premise]
    #: The findings of the claims that it uses directly.
    uses: list["Finding"]

    @property
    def rests_on(self) -> list["Finding"]:
        """The findings of all the claims that it uses, directly or not. Each comes after those that it uses."""
        return list({found.claim: found for used in self.uses for found in (*used.rests_on, used)}.values())

    @property
    def assumed(self) -> list[str]:
        """All that it rests on and that has no certificate: assumptions, and the titles of cited or argued claims."""
        names = (
            premise.text if isinstance(premise, Assumed) else found.claim.title
            for found in (*self.rests_on, self)
            for premise in found.premises
            if found is not self or isinstance(premise, Assumed)
        )
        return list(dict.fromkeys(names))

    @property
    def verdict(self) -> Verdict:
        """What was shown. A claim is undecided if a step of its proof fails, or if it uses one that does not hold."""
        verdicts = {outcome.verdict for _, outcome in self.checked}
        unproved = [(step, outcome) for step, outcome in self.checked if isinstance(step, Holds) and not outcome]
        arguments = [premise for premise in self.premises if isinstance(premise, Argued)]
        # The first line that applies gives the verdict. A step that fails refutes the claim only if it is a formula
        # that the paper prints. Any other is a fault of the proof.
        rules = [
            (any(step.printed and outcome.verdict is Verdict.REFUTED for step, outcome in unproved), Verdict.REFUTED),
            (unproved or Verdict.UNDECIDED in verdicts, Verdict.UNDECIDED),
            (any(used.verdict not in HOLDING for used in self.uses), Verdict.UNDECIDED),
            (arguments and Verdict.REFUTED in verdicts, Verdict.ARGUED_FALSE),
            (any(argument.refutes for argument in arguments), Verdict.ARGUED_FALSE),
            (arguments and not verdicts, Verdict.ARGUED),
            (arguments and Verdict.NUMERICAL not in verdicts, Verdict.ALGEBRA_CHECKED),
            (any(isinstance(premise, Cited) for premise in self.premises), Verdict.CITED),
            (Verdict.REFUTED in verdicts, Verdict.REFUTED),
            (Verdict.NUMERICAL in verdicts, Verdict.NUMERICAL),
            (not verdicts, Verdict.UNDECIDED),
            (self.assumed, Verdict.PROVED_GIVEN),
        ]
        return next((verdict for applies, verdict in rules if applies), Verdict.PROVED)

    def to_dict(self, certificates: bool = True) -> dict[str, Any]:
        """Everything as plain data."""
        steps = [
            {"text": step.text, "verdict": outcome.verdict, "note": outcome.reason}
            | ({"certificate": outcome.certificate.to_dict()} if certificates and outcome.certificate else {})
            for step, outcome in self.checked
        ]
        return {
            **{key: getattr(self.claim, key) for key in ("id", "title", "says", "expected", "correction")},
            "verdict": self.verdict,
            "steps": steps,
            "premises": [str(premise) for premise in self.premises],
            "uses": [used.claim.id for used in self.uses],
            "rests_on": [found.claim.id for found in self.rests_on],
            "assumed": self.assumed,
        }

    def markdown(self, brief: bool = False) -> str:
        """The verdict and what is assumed, and unless `brief` each step with its certificate or witness."""
        return _show(self, display.MARKDOWN, brief)

    def __repr__(self) -> str:
        return _show(self, display.TEXT, brief=False)

    def _repr_markdown_(self) -> str:
        return self.markdown()

    # sympy turns a relation into True or False as it unpickles it, so each outcome takes its relation from its step.
    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"checked": [(step, replace(outcome, relation=None)) for step, outcome in self.checked]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        checked = [(step, replace(outcome, relation=step.relation)) for step, outcome in state["checked"]]
        vars(self).update(state, checked=checked)


_FINDINGS: dict[Claim, Finding] = {}


def _run(claim: Claim, users: tuple[Claim, ...]) -> Finding:
    """Check a claim that the last of `users` uses."""
    if claim in users:
        cycle = " uses ".join(user.id for user in (*users[users.index(claim) :], claim))
        raise InputError(f"the claims form a cycle: {cycle}")
    steps = list(claim.steps())
    if strays := [step for step in steps if not isinstance(step, Check | Premise | Claim)]:
        raise InputError(f"{claim.id} yields {strays[0]!r}, which is neither a step nor a claim")
    uses = [_remembered(step, (*users, claim)) for step in steps if isinstance(step, Claim)]
    checked = [(step, step.run()) for step in steps if isinstance(step, Check)]
    return Finding(claim, checked, [step for step in steps if isinstance(step, Premise)], uses)


def _remembered(claim: Claim, users: tuple[Claim, ...] = ()) -> Finding:
    if claim not in _FINDINGS:
        _FINDINGS[claim] = _run(claim, users)
    return _FINDINGS[claim]


def _headline(found: Finding) -> str:
    """The title, the verdict, and all that the verdict takes for granted."""
    *most, last = found.assumed or [""]
    given = f", given {', '.join(most)}{' and ' if most else ''}{last}" if found.assumed else ""
    return f"{found.claim.title}: {WORDS[found.verdict]}{given}."


def _show(found: Finding, style: display.Style, brief: bool) -> str:
    claim = found.claim
    see = f" The true statement is `{claim.correction}`." if claim.correction else ""
    says = f"The false statement is: “{claim.says}”" if found.verdict in FALSE else claim.says
    blocks = [f"{style.strong.format(style.prose(_headline(found)))} {style.prose(says)}{see}"]
    if brief:
        return blocks[0]
    for number, (step, outcome) in enumerate(found.checked, 1):
        lines = [style.prose(f"{step.text} ({WORDS[outcome.verdict]})."), *outcome.lines(style, step.given)]
        blocks.append(f"{number}.".ljust(4) + f"{style.newline}    ".join(lines))
    if found.premises:
        blocks += ["Not checked:", "\n".join(f"- {style.prose(str(premise))}." for premise in found.premises)]
    if found.uses:
        lines = [f"- `{used.claim.id}`, {style.prose(_headline(used))}" for used in found.rests_on]
        blocks += ["It rests on:", "\n".join(lines)]
    return "\n\n".join(blocks)


def claim(
    id: str, title: str, expected: Verdict, correction: str | None = None
) -> Callable[[Callable[[], Steps]], Claim]:
    """Make a claim of a function that yields its steps. The docstring is what the claim says."""

    def decorate(steps: Callable[[], Steps]) -> Claim:
        steps.__qualname__ += ".steps"  # the function's name now stands for the claim, and pickle finds it by name
        return Claim(id, title, " ".join(str(inspect.getdoc(steps)).split()), expected, steps, correction)

    return decorate


def claims() -> dict[str, Claim]:
    """Every claim by its id."""
    known: dict[str, Claim] = {}
    for module in pkgutil.iter_modules(paper.__path__, f"{paper.__name__}."):
        for value in vars(import_module(module.name)).values():
            defined_here = isinstance(value, Claim) and value.steps.__module__ == module.name
            if defined_here and known.setdefault(value.id, value) is not value:
                raise InputError(f"two claims have the id {value.id!r}")
    return known


def verify(id: str) -> Finding:
    """Check the claim with this id, and all that it uses. The finding is remembered."""
    known = claims()
    if id not in known:
        near = difflib.get_close_matches(str(id).lower(), known) or known
        raise InputError(f"there is no claim {id!r}; try {', '.join(near)}")
    return _remembered(known[id])
