"""An audit as one self-contained HTML page."""

from pathlib import Path

import jinja2

from backdoor_theory.output import printable
from empirics.exposure import charts, wording
from empirics.exposure.report import FORMAT_VERSION, Audit


def page(audit: Audit) -> str:
    source = Path(__file__).with_suffix(".html").read_text(encoding="utf-8")
    template = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined, finalize=printable)
    return template.render(
        audit=audit,
        version=FORMAT_VERSION,
        title=wording.title(audit),
        setting=wording.setting(audit),
        sections=wording.sections(audit),
        chart=lambda name: charts.draw(name, audit),
    )
