"""Closed forms.

Whole processes, the best of five. The command prints from a table that the derivations generate, and imports sympy only
to evaluate. The Python functions derive their formula on the first call.
"""

import sys

from benchmarks.timing import SCRIPT, duration, process

ISOTROPIC = "--kappa 0.137 --lam 0.31 --phi 0.05 --mean-norm 1.3"
COMMANDS = {
    "`formula`": "",
    "`formula alpha-star`": "alpha-star",
    "`formula h-v --attack leaning --eliminate-tau`": "h-v --attack leaning --eliminate-tau",
    "`formula alpha-star`, evaluated": f"alpha-star {ISOTROPIC}",
    "`formula attack-success`, evaluated": f"attack-success {ISOTROPIC} --alpha 2.5 --alpha-test 0.5",
    "`formula alpha-star`, evaluated at λ = 0": "alpha-star --kappa 2 --lam 0 --phi 0.05 --mean-norm 1.3",
}
CALLS = ['h_v("general")', 'h_v("isotropic")', 'h_v("isotropic", attack="leaning")']


def run():
    yardstick = process(sys.executable, "-c", "import sympy")
    times = {"`import sympy`": yardstick}
    times |= {label: process(SCRIPT, "formula", *line.split()) for label, line in COMMANDS.items()}
    for call in CALLS:
        times[f"`bt.symbolic.{call}`"] = process(
            sys.executable, "-c", f"import backdoor_theory as bt; bt.symbolic.{call}"
        )
    rows = [
        {"What": k, "Time": duration(t), "Against `import sympy`": f"{t / yardstick:.2f}×"} for k, t in times.items()
    ]
    yield "From start to exit:", rows
