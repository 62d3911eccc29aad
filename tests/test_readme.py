"""The README's example runs."""

import re
from pathlib import Path


def test_the_python_example(capsys):
    readme = (Path(__file__).parent.parent / "README.md").read_text(encoding="utf-8")
    exec(re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1], {})
    *_, alpha, verdict = capsys.readouterr().out.splitlines()
    assert re.fullmatch(r"0\.55\d{45,}", alpha)
    assert verdict == "proved"
