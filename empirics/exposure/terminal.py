"""An audit as a short text."""

import io
import textwrap
from contextlib import redirect_stdout

from backdoor_theory.output import print_table, printable
from empirics.exposure import wording
from empirics.exposure.report import Audit

WRAPPER = textwrap.TextWrapper(80, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False)


def summary(audit: Audit) -> str:
    sections = [wording.Section(wording.title(audit), wording.setting(audit)), *wording.sections(audit)]
    with redirect_stdout(io.StringIO()) as text:
        for section in sections:
            print(f"\n{printable(section.title)}")
            for paragraph in section.answer:
                print(WRAPPER.fill(printable(paragraph)))
            if section.table:
                print()
                print_table(section.table)
    return "\n".join(line.rstrip() for line in text.getvalue().strip().splitlines())
