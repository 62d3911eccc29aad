"""Start-up and `predict`.

Each time is the best of five runs of a whole process. Its ratio is to the import that heads its table.
"""

import re
import sys
import tempfile

from benchmarks.timing import SCRIPT, duration, process


def against(modules, lines):
    base = process(sys.executable, "-c", f"import {modules}")
    yield {"command": f"`import {modules}`", "time": duration(base), "ratio": "1"}
    for line in lines:
        seconds = process(SCRIPT, *line.split())
        yield {
            "command": f"`{re.sub(r'[^ ]*/', '', line)}`",
            "time": duration(seconds),
            "ratio": f"{seconds / base:.2f}",
        }


def run():
    commands = ["", "predict ", "formula ", "verify ", "reproduce ", "audit "]
    yield "Help:", list(against("numpy, click", [f"{command}--help" for command in commands]))
    with tempfile.TemporaryDirectory() as folder:
        options = ["", "--loss squared", "--loss hinge --intercept", "--isotropic 10000 --alpha 3 --digits 200"]
        options += ["--alpha 0:2:1000", "--alpha 0:2:100000 --format csv", f"--plot {folder}/plot.png"]
        yield "Predictions:", list(against("numpy, scipy.special, sympy", [f"predict {o}".strip() for o in options]))
