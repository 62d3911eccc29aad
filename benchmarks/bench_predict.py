"""Start-up and `predict`.

Each time is the best of three runs of a whole process, with the solver already compiled for this installation. Unlike
release 0.1.0, every prediction on CIFAR-10 now also computes its standard errors.
"""

import sys
import tempfile

from benchmarks.release import run_in
from benchmarks.timing import best_of, duration, process

MAIN = "from backdoor_theory.cli import main; main()"
LINES = [
    "",
    "--loss squared",
    "--loss hinge --intercept",
    "--isotropic 10000 --alpha 3 --digits 50",
    "--alpha 0:2:1000",
    "--alpha 0:2:100000 --format csv",
    "--plot FOLDER/plot.png",
]


def against_the_release(line, folder):
    arguments = ["-c", MAIN, "predict", *(word.replace("FOLDER", folder) for word in line.split())]
    old, new = (best_of(lambda tree=tree: run_in(tree, *arguments), 3) for tree in ("0.1.0", "now"))
    command = f"predict {line}".strip().replace("FOLDER/", "")
    return {"command": f"`{command}`", "0.1.0": duration(old), "now": duration(new), "now / 0.1.0": f"{new / old:.2f}"}


def run():
    helps = {f"`{name}--help`": [MAIN, *name.split(), "--help"] for name in ("", "predict ", "formula ", "audit ")}
    codes = {"`import numpy, click`": ["import numpy, click"], **helps}
    times = {name: process(sys.executable, "-c", *code, repeats=3) for name, code in codes.items()}
    yield "Help:", [{"command": name, "time": duration(seconds)} for name, seconds in times.items()]
    with tempfile.TemporaryDirectory() as folder:
        yield "Predictions:", [against_the_release(line, folder) for line in LINES]
