"""One module for each figure or table that ``backdoor-theory reproduce`` makes.

A module's name is the name on the command line, and the first line of its docstring is its title. It defines
``reproduce(experiment: Experiment) -> Result``. Panels such as ``fig6a`` and ``fig6b`` also answer to ``fig6``.
Modules whose names start with an underscore hold what several figures share.
"""

import pkgutil
import re

SCALES = ("smoke", "laptop", "paper")
NAMES = [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]
GROUPS = {name: [name] for name in NAMES}
for name in NAMES:
    if panel := re.fullmatch(r"(fig\d+)[a-z]", name):
        GROUPS.setdefault(panel[1], []).append(name)
GROUPS = {**dict(sorted(GROUPS.items())), "all": NAMES}
