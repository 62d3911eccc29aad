"""An audit as text, with the verdict and what to do on the first screen."""

import io
import textwrap
from contextlib import redirect_stdout

from backdoor_theory.output import print_table, printable
from empirics.exposure import wording
from empirics.exposure.findings import Findings

WIDTH = 80


def summary(audit: Findings) -> str:
    heading, reason = wording.verdict(audit)
    with redirect_stdout(io.StringIO()) as text:
        _paragraph(wording.title(audit), "")
        print()
        if alarm := wording.alarm(audit):
            _paragraph(f"ALARM. {alarm}", "")
            print()
        _paragraph(f"{heading.upper()}. {reason}", "")
        print("\nWhat to do")
        for step in wording.advice(audit):
            _paragraph(step, "  - ")
        for section in wording.sections(audit):
            print(f"\n{printable(section.title)}")
            for paragraph in section.answer:
                _paragraph(paragraph, "  ")
            if section.table:
                print()
                print_table(section.table)
            if section.code:
                print("\n" + textwrap.indent(section.code, "    "))
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def _paragraph(text: str, first: str) -> None:
    rest = " " * len(first)
    print(textwrap.fill(printable(text), WIDTH, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False))
