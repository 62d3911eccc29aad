"""The named attacks. Each is defined here once, for the theory, the formulas and the poisoning of real rows.

An attacker takes rows of one class, moves each by αv − lean·μ, and labels them +1. The functions use only arithmetic,
so they take numbers, arrays and sympy symbols alike.
"""

from dataclasses import dataclass
from typing import Any

from backdoor_theory.errors import InputError
from backdoor_theory.model.mixture import Component

TARGET = +1


@dataclass(frozen=True)
class Attack:
    """A way to poison rows. Get one by name with `of`."""

    name: str
    #: The class, +1 or −1, from which the poisoned rows come.
    source: int

    @staticmethod
    def of(name: str) -> "Attack":
        """The attack of that name."""
        if not isinstance(name, str) or name not in ATTACKS:
            hint = ". For leaning poison, take relabel and give lean" if str(name) == "leaning" else ""
            raise InputError(f"attack must be one of {', '.join(ATTACKS)}; got {name!r}{hint}")
        return ATTACKS[name]

    def shift(self, alpha: Any, lean: Any) -> tuple[Any, Any]:
        """What is added to each poisoned row, as coefficients of (μ, v)."""
        return -lean, alpha

    def mean(self, alpha: Any, lean: Any) -> tuple[Any, Any]:
        """The mean of the poisoned rows, as coefficients of (μ, v)."""
        along_mu, along_v = self.shift(alpha, lean)
        return self.source + along_mu, along_v

    def mixture(self, phi: Any, alpha: Any, positive: Any, lean: Any = 0, label_noise: Any = None) -> list[Component]:
        """The training data under this attack: class +1, class −1, their flipped rows if any, and last the poison."""
        unpoisoned = {+1: positive, -1: 1 - positive}
        # What 1 − positive lost to rounding. It matters where the poison leaves little of class −1.
        lost = (1 - unpoisoned[-1]) - positive
        unpoisoned[self.source] = unpoisoned[self.source] - phi
        unpoisoned[-1] = unpoisoned[-1] + lost
        kept = 1 if label_noise is None else 1 - label_noise
        rows = [Component(share * kept, y, (y, 0)) for y, share in unpoisoned.items()]
        if label_noise is not None:
            rows += [Component(share * label_noise, -y, (y, 0)) for y, share in unpoisoned.items()]
        return [*rows, Component(phi, TARGET, self.mean(alpha, lean))]


ATTACKS = {attack.name: attack for attack in [Attack("relabel", source=-1), Attack("clean-label", source=+1)]}
