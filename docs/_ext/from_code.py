"""Directives that write a page's content from the code at build time, so that it cannot go stale."""

import json
from pathlib import Path

from click.testing import CliRunner
from docutils.parsers.rst import directives
from sphinx.util.docutils import SphinxDirective

import verification
from backdoor_theory import cli, symbolic
from backdoor_theory.symbolic import catalogue, printing, symbols
from backdoor_theory.symbolic.constraints import CONSTRAINTS

LONGEST_ROW = 78  # characters of plain text


def table(headings, rows):
    return "\n".join("| " + " | ".join(cells) + " |" for cells in [headings, ["---"] * len(headings), *rows])


def equation(left, right):
    """LaTeX for an equation. A sum that is too long for the page gets a row for each term."""
    if not right.is_Add or len(printing.text(left) + printing.text(right)) < LONGEST_ROW:
        return f"{printing.latex(left)} = {printing.latex(right)}"
    first, *rest = map(printing.latex, printing.ascending(right))
    rows = [
        f"{printing.latex(left)} &= {first}",
        *(rf"&\quad{{}}{'' if term[0] == '-' else '+'}{term}" for term in rest),
    ]
    return r"\begin{aligned}" + r" \\ ".join(rows) + r"\end{aligned}"


def numbered(latex, label):
    return f"$$\n{latex}\n$$ ({label})"


def claim(name):
    """A box with the verdict on one claim, which unfolds to show its steps and all that it rests on."""
    finding = verification.verify(name)
    brief = finding.markdown(brief=True)
    summary = f"<summary>Details of <code>{name}</code></summary>"
    details = [f"<details>{summary}", finding.markdown().removeprefix(brief), "</details>"]
    return "\n\n".join([f":::{{container}} claim {finding.verdict.replace('_', '-')}", brief, *details, ":::"])


class Generated(SphinxDirective):
    """A directive whose `blocks` yields Markdown."""

    def run(self):
        self.env.note_reread()
        return self.parse_text_to_nodes("\n\n".join(self.blocks()), allow_section_headings=True)


class Derivation(Generated):
    """The steps of a derivation, whose equations have labels such as ``peak-slope-1``.

    A line ``STEP: ID ID`` of the body puts those claims' verdicts after that step.
    """

    required_arguments, has_content = 1, True

    def blocks(self):
        (name,), claims = self.arguments, dict(line.split(": ") for line in self.content)
        for step in symbolic.derivation(name).steps:
            yield step.why
            for number, (left, right) in enumerate(step.equations.items(), 1):
                yield numbered(equation(left, right), f"{name}-{step.key}-{number}")
            yield from map(claim, claims.pop(step.key, "").split())
        if claims:
            raise self.error(f"no such step: {', '.join(claims)}")


class Claim(Generated):
    """The verdicts on the claims with the given ids."""

    required_arguments, final_argument_whitespace = 1, True

    def blocks(self):
        return map(claim, self.arguments[0].split())


class Formula(Generated):
    """One closed form, by name, case and optionally attack. It is numbered if it has a label."""

    required_arguments, optional_arguments = 2, 1
    option_spec = {"label": directives.unchanged, "eliminate-tau": directives.flag}  # noqa: RUF012

    def blocks(self):
        formula = symbolic.formula(*self.arguments)
        latex = (formula.eliminate_tau() if "eliminate-tau" in self.options else formula).latex()
        yield numbered(latex, self.options["label"]) if "label" in self.options else f"$$\n{latex}\n$$"


class Constraints(Generated):
    """The table of what every model satisfies."""

    def blocks(self):
        signs = {"<": "<", "<=": r"\le", "==": "="}
        rows = [
            (f"${printing.latex(relation.lhs)} {signs[relation.rel_op]} {printing.latex(relation.rhs)}$", reason)
            for relation, reason in CONSTRAINTS
        ]
        yield table(["Constraint", "It holds because"], rows)


class Formulas(Generated):
    """The table of closed forms."""

    def blocks(self):
        rows = [
            (f"`{name}`", summary, next(iter(cases)), "all" if len(attacks) > 1 else attacks[0])
            for name, (summary, cases, attacks) in catalogue.FORMULAS.items()
        ]
        yield table(["Name", "Gives", "Widest case", "Attacks"], rows)


class Notation(Generated):
    """The table of the letters that are ``parameters``, or of those that are ``results``."""

    required_arguments = 1

    def blocks(self):
        rows = [
            (f"${letter.latex}$", f"`{name}`", letter.meaning)
            for name, letter in symbols.NOTATION.items()
            if (name in symbols.PARAMETERS) == (self.arguments[0] == "parameters")
        ]
        yield table(["Letter", "Name", "Meaning"], rows)


class Transcript(Generated):
    """A ``backdoor-theory`` command line and what it prints."""

    required_arguments, final_argument_whitespace = 1, True

    def blocks(self):
        result = CliRunner().invoke(cli.main, self.arguments[0], prog_name="backdoor-theory")
        if result.exit_code:
            raise self.error(f"{result.exception!r}\n{result.output}")
        yield f"```console\n$ backdoor-theory {self.arguments[0]}\n{result.stdout}```"


class Measured(Generated):
    """Every table that ``python -m benchmarks --save`` has written."""

    def blocks(self):
        return (path.read_text(encoding="utf-8") for path in sorted(Path(self.env.srcdir, "measured").glob("*.md")))


class Findings(Generated):
    """What ``reproduce`` found for a figure, from its record in ``figures/``."""

    required_arguments = 1

    def blocks(self):
        return (f"- {sentence}" for sentence in record(self.env.srcdir, self.arguments[0])["findings"])


class Agreements(Generated):
    """The tests of agreement in the records of the given figures."""

    required_arguments, final_argument_whitespace = 1, True

    def blocks(self):
        numbers, rows = ["rms", "largest", "excess", "limit", "rms_excess", "rms_limit"], []
        for name in self.arguments[0].split():
            for test in record(self.env.srcdir, name)["agreements"]:
                cells = [f"{test[key]:.1f}" if test["judged"] or key in numbers[:2] else "" for key in numbers]
                verdict = {True: "agrees", False: "FAILS", None: "none"}[test["agrees"]]
                rows.append([f"`{name}`", test["name"], str(test["points"]), *cells, verdict])
        yield table(
            ["Name", "Data", "Points", "RMS", "Largest", "Excess", "Limit", "RMS excess", "Limit", "Verdict"], rows
        )


def record(folder, name):
    return json.loads(Path(folder, "figures", f"{name}.json").read_text(encoding="utf-8"))


def setup(app):
    for directive in Generated.__subclasses__():
        app.add_directive(directive.__name__.lower(), directive)
    return {"parallel_read_safe": True}
