"""An audit as a short text."""

import io
import textwrap
from contextlib import redirect_stdout

from backdoor_theory.output import print_table, printable
from empirics.exposure import wording
from empirics.exposure.report import Audit

WIDTH = 80


def summary(audit: Audit) -> str:
    sections = [wording.Section(wording.title(audit), wording.setting(audit)), *wording.sections(audit)]
    with redirect_stdout(io.StringIO()) as text:
        for section in sections:
            print(f"\n{printable(section.title)}")
            for paragraph in section.answer:
                print(textwrap.fill(printable(paragraph), WIDTH, initial_indent="  ", subsequent_indent="  "))
            if section.table:
                print()
                print_table(section.table)
    return "\n".join(line.rstrip() for line in text.getvalue().strip().splitlines())
