"""Runs the searches for a counterexample and for a proof in turn, the cheap ones first."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import IntEnum
from functools import partial
from itertools import chain, islice, zip_longest

from backdoor_theory.errors import InputError
from verification.checker import Rejected, judge
from verification.checker.trees import SIGNS
from verification.prover.attempts import Attempt, Evidence, NotShown
from verification.prover.charts import Kind, Substitution
from verification.prover.clock import Clock, GaveUp
from verification.prover.products import Algebra
from verification.prover.proofs import DEEP, QUICK, Prover
from verification.prover.sampling import sampled
from verification.prover.witnesses import Point, scattered, shortened, suspects
from verification.statements import Statement

NOTHING = "no proof and no rational counterexample was found"
FIRST_POINTS, MORE_POINTS = 12, 200  # how many are tried before a quick and before a deep search for a proof
FIRST_SUSPECTS = 800  # the rest wait until the deep search has failed


class Grade(IntEnum):
    """How good a counterexample a point is."""

    NONE = 0
    UNATTAINED = 1  # no model was found that has these values
    TIE = 2  # the two sides are equal
    CLEAR = 3


class Search:
    """The search for one statement. If `run` finds nothing, `reason` says why."""

    def __init__(self, statement: Statement, clock: Clock, attained: Callable[[dict[str, str]], bool]) -> None:
        self.statement, self.clock, self.attained = statement, clock, attained
        self.algebra = Algebra(len(statement["variables"]) + len(statement.get("definitions", ())), clock)
        self.prover = Prover(self.algebra)
        self.all = len(statement["given"])
        self.whole = Attempt(statement, self.all, self.prover, QUICK)
        self.reason = NOTHING
        self.best: tuple[Grade, Point] = Grade.NONE, []  # in the variables of the statement

    def run(self) -> Evidence | None:
        # The model's constraints make the polynomials larger, so a proof is also sought without them.
        fewer = self.all - len(self.statement.get("reasons", ()))
        counts = list(dict.fromkeys([fewer, self.all]))
        stages: list[tuple[float, Callable[[], Evidence | None]]] = [  # each with its share of the time that is left
            (0.3, self.whole.assume_hypotheses),
            (0.3, lambda: self._refute(islice(scattered(self.whole.region.chart), FIRST_POINTS), Grade.CLEAR)),
            (0.3, lambda: self._refute(sampled(self.statement, self.whole.region))),
            *((0.4 if count < self.all else 0.6, partial(self._prove, count, QUICK)) for count in counts),
            (0.2, lambda: self._refute(islice(scattered(self.whole.region.chart), FIRST_POINTS, MORE_POINTS))),
            (0.3, lambda: self._refute(islice(self._suspects(), FIRST_SUSPECTS))),
            *((0.5 if count < self.all else 0.8, partial(self._prove, count, DEEP)) for count in counts),
            (0.9, lambda: self._refute(islice(self._suspects(), FIRST_SUSPECTS, None))),
            (1.0, lambda: self._refute([], Grade.UNATTAINED)),
        ]
        for share, stage in stages:
            self.algebra.clock = self.clock.share(share)
            try:
                if evidence := stage():
                    return evidence
            except GaveUp as stop:
                self.reason = str(stop)
            except RecursionError:
                self.reason = "the search went too deep"
            except ZeroDivisionError:
                raise InputError("the relation divides by an expression that is always zero") from None
        return None

    def _prove(self, count: int, cuts: int) -> Evidence | None:
        if self.best[0]:
            return None
        attempt = Attempt(self.statement, count, self.prover, cuts)
        attempt.assume_hypotheses()
        if (count, cuts) == (self.all, QUICK):
            self.whole = attempt
        try:
            self.reason = NOTHING
            return attempt.prove()
        except NotShown as obstacle:
            self.reason = f"no counterexample was found, but {obstacle} in the domain"
            return None

    def _suspects(self) -> Iterator[Point]:
        """Points near the zeros of the polynomials whose sign was in doubt."""
        region = self.whole.region
        doubts = [f for f, place in self.whole.signs.doubts if place is region]
        doubts.insert(0, region.read(self.whole.goal))
        factors = (p for f in doubts for p in self.prover.split(f, region.chart, Kind.POSITIVE).powers)
        polynomials = dict.fromkeys([*factors, *(fact.p for fact in region.facts)])
        streams = [suspects(p, region.chart, self.algebra) for p in polynomials if not region.functions(p)]
        return filter(None, chain.from_iterable(zip_longest(*streams)))

    def _refute(self, points: Iterable[Point], enough: Grade = Grade.TIE) -> Evidence | None:
        """Try these points of the chart. If the best one so far is good enough, make it as short as it can be."""
        steps = self.whole.region.steps
        for point in (point[: len(self.statement["variables"])] for point in points):
            grade = self._grade(point, steps)
            if grade > self.best[0]:
                self.best = grade, _undo(self._shortened(point, steps, grade), steps)
            if grade >= enough:
                break
        grade, point = self.best
        if grade < enough:
            return None
        point = self._shortened(point, (), grade)
        self.algebra.clock = self.clock
        return self._evidence_at(point)[0]

    def _shortened(self, point: Point, steps: Sequence[Substitution], grade: Grade) -> Point:
        return shortened(point, lambda other: self._grade(other, steps) >= grade)

    def _grade(self, point: Point, steps: Sequence[Substitution]) -> Grade:
        """The grade of a point of the chart that `steps` lead to."""
        self.algebra.clock.tick()
        try:
            evidence, signs = self._evidence_at(_undo(point, steps))
        except (Rejected, NotShown, ArithmeticError, ValueError):
            return Grade.NONE
        if evidence is None:
            return Grade.NONE
        if not self.attained(evidence["witness"]):
            return Grade.UNATTAINED
        return Grade.TIE if 0 in signs else Grade.CLEAR

    def _evidence_at(self, point: Point) -> tuple[Evidence | None, set[int]]:
        """The evidence if the relation fails at this point, and the signs that left − right may have there."""
        witness = dict(zip(self.statement["variables"], map(str, point), strict=True))
        allowed = SIGNS[self.statement["relation"][0]]
        signs = judge.signs_at(self.statement, witness, self.algebra.clock.tick)
        if signs.isdisjoint(allowed):
            return {"witness": witness}, signs
        if 0 in allowed or len(signs) == 1:
            return None, signs
        attempt = Attempt(judge.tie(self.statement, witness), len(witness), self.prover, QUICK)
        attempt.assume_hypotheses()
        proof = attempt.prove()
        return proof and {"witness": witness, **proof}, signs


def _undo(point: Point, steps: Sequence[Substitution]) -> Point:
    for step in reversed(steps):
        point = step.undo(point) if step.index < len(point) else point
    return point
