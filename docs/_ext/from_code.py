"""Directives that write a page's content from the code at build time, so that it cannot go stale."""

from pathlib import Path

from click.testing import CliRunner
from sphinx.util.docutils import SphinxDirective

import verification
from backdoor_theory import cli, symbolic
from backdoor_theory.symbolic import catalogue, symbols


def table(headings, rows):
    return "\n".join("| " + " | ".join(cells) + " |" for cells in [headings, ["---"] * len(headings), *rows])


def claim(name):
    """A box with the verdict on one claim, which unfolds to show the evidence."""
    finding = verification.verify(name)
    brief = finding.markdown(brief=True)
    steps = [block for block in finding.markdown().split("\n\n") if block not in brief.split("\n\n")]
    details = ["<details><summary>Evidence</summary>", *steps, "</details>"] if steps else []
    return "\n\n".join([f":::{{container}} claim {finding.verdict.replace('_', '-')}", brief, *details, ":::"])


class Generated(SphinxDirective):
    """A directive whose `blocks` yields Markdown."""

    def run(self):
        self.env.note_reread()
        return self.parse_text_to_nodes("\n\n".join(self.blocks()), allow_section_headings=True)


class Derivation(Generated):
    """The steps of a derivation. A line ``STEP: ID ID`` of the body puts those claims' verdicts after that step."""

    required_arguments, has_content = 1, True

    def blocks(self):
        claims = dict(line.split(": ") for line in self.content)
        for step in symbolic.derivation(self.arguments[0]).steps:
            yield step._repr_markdown_()
            yield from map(claim, claims.pop(step.key, "").split())
        if claims:
            raise self.error(f"no such step: {', '.join(claims)}")


class Claim(Generated):
    """The verdicts on the claims with the given ids."""

    required_arguments, final_argument_whitespace = 1, True

    def blocks(self):
        return map(claim, self.arguments[0].split())


class Formula(Generated):
    """One closed form, by name and case."""

    required_arguments = 2

    def blocks(self):
        yield f"$$\n{symbolic.formula(*self.arguments).latex()}\n$$"


class Formulas(Generated):
    """The table of closed forms."""

    def blocks(self):
        rows = [(f"`{name}`", e.summary, next(iter(e.quantities))) for name, e in catalogue.FORMULAS.items()]
        yield table(["Name", "Gives", "Widest case"], rows)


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


def setup(app):
    for directive in Generated.__subclasses__():
        app.add_directive(directive.__name__.lower(), directive)
    return {"parallel_read_safe": True}
