"""Runs the searches for a counterexample and for a proof in turn, the cheap ones first."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import IntEnum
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
#: How many points of each kind a stage tries. Few come before a search for a proof, and the others wait until it fails.
FEW_SAMPLES, MANY_SAMPLES = (1000, 3), (20_000, 8)  # each with its spread
FEW_FRACTIONS, MANY_FRACTIONS = 30, 200
FEW_SUSPECTS = 500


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
        #: The quick attempt with all hypotheses. Points are drawn in its chart, so that they meet the hypotheses.
        self.whole = Attempt(statement, self.prover, QUICK)
        self.reason = NOTHING
        #: The best counterexample so far, in the variables of the statement.
        self.grade, self.point = Grade.NONE, Point()

    def run(self) -> Evidence | None:
        """A proof or a witness. The number beside each stage is its share of the time that is then left."""
        stages: list[tuple[float, Callable[[], Evidence | None]]] = [
            (0.3, self.whole.assume_hypotheses),
            (0.3, lambda: self._refute(self._first_points(), Grade.CLEAR)),
            (0.4, lambda: self._prove_without_the_model(QUICK)),
            (0.6, lambda: self._prove(self.whole)),
            (0.3, lambda: self._refute(sampled(self.statement, self.whole.region, *MANY_SAMPLES))),
            (0.2, lambda: self._refute(self._fractions(FEW_FRACTIONS))),
            (0.3, lambda: self._refute(islice(self._suspects(), FEW_SUSPECTS))),
            (0.5, lambda: self._prove_without_the_model(DEEP)),
            (0.8, lambda: self._prove(Attempt(self.statement, self.prover, DEEP))),
            (0.3, lambda: self._refute(self._fractions(MANY_FRACTIONS))),
            (0.9, lambda: self._refute(islice(self._suspects(), FEW_SUSPECTS, None))),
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

    def _prove(self, attempt: Attempt) -> Evidence | None:
        if self.grade:  # a counterexample is known, and only a better one is still sought
            return None
        try:
            self.reason = NOTHING
            return attempt.prove()
        except NotShown as obstacle:
            self.reason = f"no counterexample was found, but {obstacle} in the domain"
            return None

    def _prove_without_the_model(self, cuts: int) -> Evidence | None:
        """The model's constraints, which are the last hypotheses, enlarge the polynomials and are seldom needed."""
        if not (count := len(self.statement.get("reasons", ()))):
            return None
        return self._prove(Attempt(self.statement | {"given": self.statement["given"][:-count]}, self.prover, cuts))

    def _fractions(self, count: int) -> Iterator[Point]:
        return islice(scattered(self.whole.region.chart), count)

    def _first_points(self) -> Iterator[Point]:
        yield from self._fractions(1)
        if self.statement["relation"][0] != "==":  # rounding makes even a true equality fail at most samples
            yield from sampled(self.statement, self.whole.region, *FEW_SAMPLES)

    def _suspects(self) -> Iterator[Point]:
        """Points near the zeros of the polynomials whose sign was not found, taken from each polynomial in turn."""
        region = self.whole.region
        doubts = [region.read(self.whole.goal), *(f for f, place in self.whole.signs.doubts if place is region)]
        factors = (p for f in doubts for p in self.prover.split(f, region.chart, Kind.POSITIVE).powers)
        polynomials = dict.fromkeys([*factors, *(fact.p for fact in region.facts)])
        streams = [suspects(p, region.chart, self.algebra.clock) for p in polynomials if not region.functions(p)]
        return filter(None, chain.from_iterable(zip_longest(*streams)))

    def _refute(self, points: Iterable[Point], enough: Grade = Grade.TIE) -> Evidence | None:
        """Try these points of the chart. If the best one so far is good enough, make it as short as it can be."""
        steps = self.whole.region.steps
        for point in points:
            point = point[: len(self.statement["variables"])]  # the other coordinates are values of functions
            grade = self._grade(point, steps)
            if grade > self.grade:
                self.grade, self.point = grade, _undo(self._shortened(point, steps, grade), steps)
            if grade >= enough:
                break
        if self.grade < enough:
            return None
        point = self._shortened(self.point, (), self.grade)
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
        # Intervals cannot tell the two sides apart. A strict inequality fails here if they are proved equal.
        proof = Attempt(judge.tie(self.statement, witness), self.prover, QUICK).prove()
        return proof and {"witness": witness, **proof}, signs


def _undo(point: Point, steps: Sequence[Substitution]) -> Point:
    """The values of the statement's variables at a point of the chart that `steps` lead to."""
    for step in reversed(steps):
        point = step.undo(point) if step.index < len(point) else point
    return point
