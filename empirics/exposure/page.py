"""An audit as one self-contained HTML page."""

from pathlib import Path

import jinja2

from backdoor_theory.output import printable
from empirics.exposure import charts, wording
from empirics.exposure.findings import Findings
from empirics.exposure.formats import FORMAT_VERSION


def render(audit: Findings) -> str:
    source = Path(__file__).with_suffix(".html").read_text(encoding="utf-8")
    template = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined, finalize=printable)
    return template.render(
        audit=audit,
        version=FORMAT_VERSION,
        title=wording.title(audit),
        alarm=wording.alarm(audit),
        verdict=wording.verdict(audit),
        advice=list(wording.advice(audit)),
        sections=wording.sections(audit),
        pictures={"success": charts.success(audit), "trigger": charts.trigger_image(audit)},
        bars=charts.trigger_bars(audit),
    )
