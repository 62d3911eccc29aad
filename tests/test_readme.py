"""The README's examples run."""

import re
from pathlib import Path

README = (Path(__file__).parent.parent / "README.md").read_text(encoding="utf-8")
THEORIST, DEFENDER = re.findall(r"```python\n(.*?)```", README, re.DOTALL)


def test_the_theorists_example(capsys):
    exec(THEORIST, {})
    *_, alpha, verdict = capsys.readouterr().out.splitlines()
    assert re.fullmatch(r"0\.55\d{45,}", alpha)
    assert verdict == "proved"


def test_the_defenders_example(capsys):
    exec(DEFENDER, {})
    fewest, alarm = capsys.readouterr().out.splitlines()
    assert 0 < int(fewest) < 20
    assert alarm == "False"
