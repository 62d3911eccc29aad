import itertools
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import sympy
from sympy import Eq, Ne, Rational, expand

import backdoor_theory as bt
from backdoor_theory.symbolic import Phi
from backdoor_theory.symbolic.symbols import alpha, g_mumu, g_muv, g_vv, lam, phi, rho, tau
from verification import Certificate, Verdict, check

GAP = g_mumu * g_vv - g_muv**2
D = 1 + tau * g_mumu - 2 * tau * phi * alpha * g_muv + tau * phi * alpha**2 * g_vv
D += tau**2 * phi * (1 - phi) * alpha**2 * GAP
x, y = sympy.symbols("x y", real=True)
PATIENT = 60  # seconds, so that a busy machine changes no verdict


def tiny(digits):
    return Rational(1, 10**digits)


def inside(point):
    signs = [value > 0 for symbol, value in point.items() if symbol.is_positive]
    overlap = g_muv not in point or GAP.xreplace(point) > 0
    signs.append(point.get(tau, 0) <= 1 - point.get(rho, 0))
    return all(signs) and overlap and point.get(phi, 0) < Rational(1, 2) and 0 <= point.get(rho, 0) < 1


TRUE = {
    "D_proj": D > 0,
    "D_proj expanded, with a sharper bound": expand(D) > 1 + tau * (1 - phi) * g_mumu,
    "an expanded square that is never zero": expand(D**2) > 0,
    "odd in g_muv": g_mumu + g_vv > -2 * g_muv,
    "cubic in g_muv": g_muv**3 < g_mumu * g_vv * (1 + g_muv**2),
    "a zero inside the domain": phi * (1 - 2 * phi) <= Rational(1, 8),
    "a zero on an open end": phi * (1 - phi) < Rational(1, 4),
    "a zero on the closed end": rho**2 <= rho,
    "AM-GM in four": alpha**4 + tau**4 + lam**4 + g_vv**4 >= 4 * alpha * tau * lam * g_vv,
    "weighted AM-GM": 3 * alpha**7 + 4 * tau**7 >= 7 * alpha**3 * tau**4,
    "Nesbitt": alpha / (tau + lam) + tau / (alpha + lam) + lam / (alpha + tau) >= Rational(3, 2),
    "Schur": sum(expand(a * (a - b) * (a - c)) for a, b, c in [(alpha, tau, lam), (tau, lam, alpha), (lam, alpha, tau)])
    >= 0,
    "Motzkin, no sum of squares": x**4 * y**2 + x**2 * y**4 + 1 >= 3 * x**2 * y**2,
    "hidden squares": expand((alpha - tau + lam - 1) ** 2 + (alpha * tau - lam) ** 2 + (g_vv * alpha - 2) ** 2) >= 0,
    "nearly a double root": expand((alpha**2 - 2) ** 2) + tiny(30) > 0,
    "Bernoulli": (1 - phi) ** 10 >= 1 - 10 * phi,
    "never equal": Ne(alpha**2 + 1, alpha),
    "an identity": Eq((alpha / D).diff(alpha), sympy.cancel((alpha / D).diff(alpha))),
    "a derivative left undone": sympy.Derivative(alpha / (1 + alpha), alpha) > 0,
    "a float is the decimal typed": sympy.Le(0.1 * alpha, alpha / 10, evaluate=False),
}
FALSE = {
    "strict at a zero": alpha + 1 / alpha > 2,
    "strict at rho = 0": rho * alpha + g_muv**2 > 0,
    "next to an open end": phi < 0.4999999999,
    "huge": alpha < 10**100,
    "a narrow gap far out": (alpha - 10**400) ** 2 >= 1,
    "tiny": alpha > tiny(100),
    "a thin valley": expand((alpha - 1000 * tau) ** 2) > tiny(40),
    "between two close roots": expand((alpha - 3500) * (alpha - 3500 - tiny(12))) >= 0,
    "a pinhole at an irrational point": expand((alpha**2 - 2) ** 2 + (lam**3 - 3 * alpha) ** 2) > tiny(50),
    "an ill-conditioned pinhole": expand(10**12 * (alpha - lam) ** 2 + (alpha - 3) ** 2) > tiny(3),
    "next to the Cauchy-Schwarz bound": g_muv**2 < g_mumu * g_vv * (1 - tiny(30)),
    "AM-GM overstated": alpha**3 + tau**3 + lam**3 >= (3 + tiny(25)) * alpha * tau * lam,
    "a bound on D_proj overstated": 1 + tau * (1 - phi) * g_mumu + tiny(20) < D,
    "past a distant pole": 1 / (alpha - 10**30) < 1,
    "equal on a line": Ne(alpha, 17 * tau + 3),
    "equal on a circle": Ne(alpha**2 + lam**2, 25),
    "nearly an identity": Eq(alpha / D + tiny(60), alpha / D + alpha * tiny(70)),
    "too large to expand": (alpha + tau + lam + g_vv + g_mumu) ** 200 < 10**300,
}


@pytest.mark.parametrize("name", TRUE)
def test_proves(name):
    outcome = check(TRUE[name], seconds=PATIENT)
    assert outcome.verdict == "proved"
    assert Certificate.from_json(outcome.certificate.to_json()).verify(TRUE[name])


@pytest.mark.parametrize("name", FALSE)
def test_refutes(name):
    outcome = check(FALSE[name], seconds=PATIENT)
    assert outcome.verdict == "refuted"
    assert not outcome
    assert inside(outcome.witness)
    assert not FALSE[name].xreplace(outcome.witness)


@pytest.mark.parametrize(
    "relation", [1 / (alpha - 1) ** 2 > 0, 1 / rho > 0, expand((alpha**2 - 2) ** 2) > 0, Ne(alpha**2, 2)], ids=str
)
def test_a_pole_or_an_irrational_zero_blocks_a_proof(relation):
    assert check(relation).verdict == "undecided"


def test_given():
    h_v, peak = bt.symbolic.h_v(), bt.symbolic.alpha_star_squared("orthogonal")
    assert check(h_v > 0, given=[g_muv > 0], seconds=PATIENT)
    assert check(h_v.subs(g_muv, 0).diff(alpha) > 0, given=alpha**2 < peak, seconds=PATIENT)
    assert check(rho * (1 - rho) <= Rational(2, 9), given=[rho <= Rational(1, 3)])
    assert check(alpha**3 >= 1, given=[alpha**2 >= 1])
    assert check(1 / rho > 1, given=[rho > 0])
    assert check(x * y * alpha > 0, given=[x * y > 0])
    witness = check(alpha * tau < 1, given=[alpha**2 + tau**2 < 4]).witness
    assert (alpha * tau >= 1).xreplace(witness)
    assert (alpha**2 + tau**2 < 4).xreplace(witness)


def test_rounding_a_float_decides_nothing():
    hump = Rational(40, 3) * phi * (1 - 2 * phi)  # its top is 5/3, and the float 5/3 is a little more
    assert "1.6666666666666667 for 5/3" in check(hump < 5 / 3).reason
    assert check(hump < 5 / 3).verdict == "undecided"
    assert check(phi**2 * (1 - 2 * phi) <= 1 / 27).verdict == "undecided"
    assert check(alpha > Rational(3, 10), given=iter([alpha >= 0.1 + 0.2])).verdict == "undecided"
    assert check(phi < 0.49999999999999994).verdict == "undecided"
    assert [check(relation).verdict for relation in (phi < 2 / 3, phi < 1 / 3)] == ["proved", "refuted"]


def test_a_result_letter_is_not_refuted_as_a_free_variable():
    assert check(bt.symbolic.symbols.h_v > 0).verdict == "undecided"


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["alpha > 0"], "one sympy relation"),
        ([alpha + 1], "one sympy relation"),
        ([(alpha > 1) & (tau > 1)], "one sympy relation"),
        ([(alpha + 1) ** 2 == alpha**2 + 2 * alpha + 1], "use Eq or Ne"),
        ([sympy.cbrt(alpha) > 1], "other than a square root"),
        ([alpha**tau > 1], "symbolic power"),
        ([sympy.log(alpha) > 2], "log"),
        ([alpha > 1, [(alpha > 2) | (phi > 0.1)]], "not Or"),
        ([sympy.Lt(alpha, sympy.oo, evaluate=False)], "Infinity"),
        ([sympy.Symbol("phi", positive=True) < 1], "symbols.phi"),
        ([sympy.Symbol("z") > 0], "not one of the library's symbols"),
        ([sympy.Symbol("k", integer=True) ** 2 >= 2], "not one of the library's symbols"),
        ([x > sympy.Symbol("x", positive=True)], "a name of its own"),
        ([alpha > 1, [Eq(tau, 2)]], "no point meets"),
        ([alpha > 1, [phi > 1]], "no point meets .* include φ > 0, 2 φ < 1"),
        ([alpha > 1, (), 0], "seconds"),
        ([1 / ((alpha + 1) ** 2 - alpha**2 - 2 * alpha - 1) > 0], "always zero"),
    ],
)
def test_bad_input(arguments, complaint):
    with pytest.raises(bt.InputError, match=complaint):
        check(*arguments)


def doubled(times):
    expression = alpha
    for _ in range(times):
        expression = sympy.Add(expression, sympy.Mul(-1, expression, evaluate=False), evaluate=False)
    return expression


@pytest.mark.parametrize(
    "build",
    [
        lambda: alpha ** (10**9) - alpha + 1,
        lambda: doubled(40),
        lambda: sympy.Float(10) ** 10**8 * alpha - 1,
        lambda: (alpha + tau + lam + g_vv + g_mumu) ** 200 - (alpha + tau) ** 100 * (lam + g_vv) ** 100,
        lambda: 300 / alpha - sympy.Add(*(1 / (alpha + k * tau + k**2 * lam + g_vv) for k in range(1, 300))),
    ],
)
def test_huge_input_is_given_up(build):
    relation, start = sympy.Gt(build(), 0, evaluate=False), time.process_time()
    assert check(relation, seconds=0.3).verdict == "undecided"
    assert time.process_time() - start < 5


def test_works_in_a_thread_and_leaves_the_tracer():
    before = sys.gettrace()
    assert check(expand((alpha - tau) ** 2) >= 0)
    assert sys.gettrace() is before
    with ThreadPoolExecutor() as pool:
        assert pool.submit(check, expand((alpha - tau) ** 2) >= 0).result()


def random_point(rng):
    def size():
        return Rational(rng.randint(1, 9), rng.randint(1, 9)) * Rational(10) ** rng.choice([0, 0, 0, 1, -1, 3, -3])

    point = {tau: 1 / (1 + size()), alpha: size(), g_mumu: size(), phi: 1 / (2 + size())}
    point |= {rho: (1 - point[tau]) / (1 + size()), g_muv: rng.choice([0, 1, -1, 1, -1]) * size()}
    return point | {g_vv: (point[g_muv] ** 2 + size()) / point[g_mumu]}


@pytest.mark.parametrize("seed", range(30))
def test_fuzz_against_exact_sampling(seed):
    """Sums of squares are true, those with a dent are false, and the rest must agree with exact samples."""
    rng = random.Random(seed)
    letters = rng.sample([tau, alpha, phi, rho, g_mumu, g_muv, g_vv], rng.randint(1, 3))

    def polynomial():
        return sympy.Add(
            *(rng.randint(-3, 3) * sympy.prod(rng.choices(letters, k=rng.randint(0, 2))) for _ in range(3))
        )

    kind, hole = ["squares", "dent", "any"][seed % 3], random_point(rng)
    roots = [polynomial() for _ in range(2)]
    left = {
        "squares": rng.choice([1, 1 - 2 * phi, rho]) * roots[0] ** 2 + roots[1] ** 2,
        "dent": sum((root - root.xreplace(hole)) ** 2 for root in roots) - tiny(rng.choice([1, 6, 20])),
        "any": roots[0] ** 2 + roots[1],
    }[kind]
    relation = sympy.Rel(expand(left), 0, rng.choice([">", ">=", "!="]) if kind == "any" else ">=", evaluate=False)
    outcome = check(relation, seconds=PATIENT if kind != "any" else 2)
    assert outcome.verdict in {"squares": ["proved"], "dent": ["refuted"], "any": list(Verdict)}[kind]
    if outcome.verdict == "proved":
        assert all(sympy.Rel(left.xreplace(random_point(rng)), 0, relation.rel_op) for _ in range(30))
    if outcome.verdict == "refuted":
        assert inside(outcome.witness)
        assert not sympy.Rel(relation.lhs.xreplace(outcome.witness), 0, relation.rel_op)


@pytest.mark.parametrize("seed", range(24))
def test_fuzz_with_functions_against_sampling(seed):
    """The search neither fails nor offers the checker a wrong proof, and each verdict agrees with sampled values."""
    rng = random.Random(seed)

    def rational():
        return rng.choice([x, alpha, phi, x * alpha, x**2, 1 / alpha]) * rng.choice([1, -1, 2]) + rng.randint(-1, 2)

    def term():
        square = rational() ** 2
        functions = [sympy.sqrt(square + alpha), sympy.sqrt(square), Phi(rational()), sympy.exp(rational())]
        return rng.choice([*functions, sympy.sqrt(alpha), sympy.Max(rational(), 0), rational()])

    def comparison(operators):
        return sympy.Rel(
            term() + rng.choice([0, term()]), rng.choice([0, term()]), rng.choice(operators), evaluate=False
        )

    relation, given = comparison([">", ">=", "!="]), [comparison([">", "<=", "!=", "=="])] * (seed % 2)
    try:
        outcome = check(relation, given, seconds=1)
    except bt.InputError as error:
        outcome = error
    assert not isinstance(outcome, bt.InputError) or "no point meets" in str(outcome)
    assert "on checking it" not in str(outcome) or "time" in str(outcome)

    def holds(r, point):
        return sympy.Rel(sympy.N((r.lhs - r.rhs).xreplace(point), 30, chop=1e-25), 0, r.rel_op)

    if getattr(outcome, "witness", None):
        assert all(holds(r, outcome.witness) for r in given)
        assert not holds(relation, outcome.witness)
    elif outcome:
        values = [Rational(k, 2) for k in (1, 2, 5)]
        for a, b in itertools.product(values, [0, *values, *(-v for v in values)]):
            point = {alpha: a, x: b, phi: a / 6}
            assert not all(holds(r, point) for r in given) or (
                not isinstance(outcome, bt.InputError) and holds(relation, point)
            )


def test_notebook_display():
    assert r"\frac{1 - 2 \phi}{2 \phi}" in check(phi * (1 - phi) < Rational(1, 4))._repr_markdown_()
    assert "reads $1 > 2$, which is false" in check(sympy.Derivative(alpha**2, alpha) > 2)._repr_markdown_()
    assert r"Witness: $\alpha = 1$" in check(alpha + 1 / alpha > 2)._repr_markdown_()
