"""The running totals of a quadrature over r = M + σz, for a standard normal z."""

from typing import NamedTuple

from backdoor_theory.arithmetic import Real, compilable


class Totals(NamedTuple):
    """Each is the expectation of the product that its name spells, where b = −f′. `mass` is that of 1."""

    mass: Real
    z: Real
    zz: Real
    f: Real
    fz: Real
    ff: Real
    ffz: Real
    b: Real
    bz: Real
    bzz: Real
    bf: Real
    bfz: Real
    bff: Real


NOTHING = Totals(*[0.0] * len(Totals._fields))


@compilable
def add_node(s: Totals, z: Real, f: Real, mass: Real, bend: Real) -> Totals:
    """Add a node at z, with the weight `mass` under the law of r, and the weight `bend` under −f′ times that law."""
    mass_z, mass_f, bend_z, bend_f = mass * z, mass * f, bend * z, bend * f
    mass_ff = mass_f * f
    return Totals(
        s.mass + mass,
        s.z + mass_z,
        s.zz + mass_z * z,
        s.f + mass_f,
        s.fz + mass_f * z,
        s.ff + mass_ff,
        s.ffz + mass_ff * z,
        s.b + bend,
        s.bz + bend_z,
        s.bzz + bend_z * z,
        s.bf + bend_f,
        s.bfz + bend_f * z,
        s.bff + bend_f * f,
    )
