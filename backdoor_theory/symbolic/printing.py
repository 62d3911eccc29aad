"""Writes an expression as text, LaTeX or Python, with its terms and factors in the paper's order."""

import re

import sympy
from sympy import Add, Derivative, Expr, Mul, Pow, S
from sympy.printing.latex import LatexPrinter

from backdoor_theory.symbolic.shape import rank
from backdoor_theory.symbolic.symbols import NOTATION, PARAMETERS

SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
NAMES = "Delta", "Phi", "alpha", "beta", "ell", "epsilon", "eta", "mu", "psi", "sigma", "theta", "xi", "sqrt"
WORDS = dict(zip(NAMES, "ΔΦαβℓεημψσθξ√", strict=True)) | {"Max": "max"}


class _Latex(LatexPrinter):
    def _print_Derivative(self, slope: Derivative) -> str:
        return rf"\frac{{\partial}}{{\partial {self._print(slope.variables[0])}}} {self._print(_arranged(slope.expr))}"


def python(expression: Expr) -> str:
    """Python source, in which functions keep their sympy names."""
    return sympy.sstr(_arranged(expression, whole=True), order="none")


def latex(expression: Expr) -> str:
    """LaTeX, without delimiters."""
    source = _Latex({"order": "none"}).doprint(_arranged(expression, whole=True))
    return re.sub(r"\b(prox|proj|eig|gain|best)\b", r"\\mathrm{\1}", source)


def text(expression: Expr) -> str:
    """One line of Unicode."""
    if isinstance(expression, Derivative):
        of = text(expression.expr)
        return f"∂{of if expression.expr.is_Symbol else f'({of})'}/∂{text(expression.variables[0])}"
    line = re.sub(r"\*\*(\d+)", lambda power: power[1].translate(SUPERSCRIPTS), python(expression))
    line = re.sub(r"sqrt\((\d+)\)", r"√\1", line).replace("**", "^").replace("*", " ").replace("-", "−")
    return re.sub(r"[A-Za-z]\w*", lambda name: _spelled(name[0]), line, flags=re.ASCII)


def _spelled(name: str) -> str:
    if name in NOTATION:
        return NOTATION[name].text
    name = "_".join(WORDS.get(word, word) for word in name.split("_")).replace("prime", "′")
    return re.sub(r"_(\d+)$", lambda index: index[1].translate(SUBSCRIPTS), name)


def _arranged(expression: Expr, whole: bool = False) -> Expr:
    """An equal, unevaluated expression whose arguments stand in the order of printing.

    A sum of fractions is put over one denominator if it is the `whole` expression, or if it holds a root.
    """
    if expression.is_Atom or expression.is_Derivative:
        return expression
    if expression.is_Add:
        content, numerator = expression.primitive()
        if content.q > 1 and (whole or any(map(is_root, numerator.args))):
            return Mul(content, _arranged(numerator), evaluate=False)
        terms = sorted(ascending(expression), key=lambda term: is_root(term.as_coeff_Mul()[1]))
        if terms[0].could_extract_minus_sign():
            terms.sort(key=lambda term: term.could_extract_minus_sign())
        return Add(*map(_arranged, terms), evaluate=False)
    if expression.is_Mul:
        roots = [factor for factor in expression.args if is_root(factor)]
        if len(roots) < 2:
            return Mul(*map(_arranged, sorted(expression.args, key=_place)), evaluate=False)
        power = max(root.exp for root in roots)
        merged = Pow(_arranged(Mul(*(root ** (1 / power) for root in roots))), power, evaluate=False)
        others = sorted((factor for factor in expression.args if factor not in roots), key=_place)
        return Mul(*map(_arranged, others), merged, evaluate=False)
    return expression.func(*map(_arranged, expression.args), evaluate=False)


def is_root(expression: Expr) -> bool:
    return expression.is_Pow and abs(expression.exp) == S.Half


def ascending(total: Add) -> list[Expr]:
    """The terms by rising powers of the outermost symbol, then of the next. Inside a bracket counts as half a power."""
    symbols = sorted(total.free_symbols, key=rank, reverse=True)
    return sorted(total.args, key=lambda term: [term.as_powers_dict()[s] or term.has(s) / 2 for s in symbols])


def _place(factor: Expr) -> tuple:
    """Numbers lead. A bracket such as 1 − φ follows its letter, and other brackets follow the abbreviations."""
    base = factor.as_base_exp()[0]
    if base.is_number:
        return (-1,)
    outermost = max(base.free_symbols, key=rank)
    if base.is_Symbol or (len(base.free_symbols) == 1 and outermost.name in PARAMETERS):
        return *rank(outermost), base.count_ops()
    return 2, rank(outermost), base.count_ops(), str(base)
