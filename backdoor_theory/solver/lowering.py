"""Extends numba with the functions of `arithmetic`, records that are passed by reference, and calls by address.

The last two keep the wait for the compiler short. numba would otherwise copy each record at every call, and optimise a
function anew within each of its callers.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, overload, register_model

from backdoor_theory import arithmetic
from backdoor_theory.solver import graph
from backdoor_theory.theorem import Mixture

# Division by 0 gives inf, as in numpy. The loops allocate nothing, so they need not count references to arrays.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
BLOCK_SIGNATURE = types.none(types.float64[:, ::1], types.int64)
ANY_ORDER = {"reassoc", "contract"}  # a sum that may be taken in any order can use vector instructions
LOSS_SIGNATURE = types.UniTuple(types.float64, 2)(types.float64)
ROUNDER = 1.5 * 2.0**52  # adding this rounds to a whole number, which then stands in the last bits
LOG_2 = (0.6931471803691238, 1.9082149292705877e-10)  # in two parts, of which the first times k is exact
TAYLOR = np.array([1 / math.factorial(n) for n in range(14)])
EXPONENT_BIAS = 1023


class Reference(types.Type):
    """A pointer to a named tuple, whose attributes read as those of the tuple."""

    def __init__(self, record: Any) -> None:
        self.record = record
        super().__init__(f"Reference{record.instance_class.__name__}")

    def member(self, name: str) -> Any:
        """Records within are references too, except a mixture, which is unpacked."""
        member = self.record[self.record.fields.index(name)]
        nested = isinstance(member, types.BaseNamedTuple) and member.instance_class is not Mixture
        return Reference(member) if nested else member


@register_model(Reference)
class _Pointer(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Reference) -> None:
        super().__init__(manager, kind, manager.lookup(kind.record).get_value_type().as_pointer())


@infer_getattr
class _Attributes(AttributeTemplate):
    key = Reference

    def generic_resolve(self, kind: Reference, name: str) -> Any:
        return kind.member(name)


@lower_getattr_generic(Reference)
def _read(context: Any, builder: Any, kind: Reference, pointer: Any, name: str) -> Any:
    member = cgutils.gep_inbounds(builder, pointer, 0, kind.record.fields.index(name))
    return member if isinstance(kind.member(name), Reference) else builder.load(member)


@intrinsic
def reference(_: Any, record: Any) -> Any:
    """A reference to a copy of `record`, valid until the calling function returns."""
    return Reference(record)(record), lambda _, builder, __, values: cgutils.alloca_once_value(builder, values[0])


def caller(signature: Any, symbol: str = "") -> Any:
    """A function of an address and a tuple of arguments, which calls the C function there, or else that at `symbol`."""

    def generate(context: Any, builder: Any, given: Any, values: Any) -> Any:
        kind = ir.FunctionType(
            context.get_value_type(signature.return_type), map(context.get_value_type, signature.args)
        )
        triples = zip(cgutils.unpack_tuple(builder, values[1]), given.args[1], signature.args, strict=True)
        arguments = [context.cast(builder, *triple) for triple in triples]
        if symbol:
            return builder.call(cgutils.get_or_insert_function(builder.module, kind, symbol), arguments)
        return builder.call(builder.inttoptr(values[0], kind.as_pointer()), arguments)

    return intrinsic(lambda _, address, arguments: (signature.return_type(types.int64, arguments), generate))


def implement(function: Callable[..., Any], implementation: Callable[..., Any], **options: Any) -> None:
    """Make compiled code run `implementation` where the source calls `function`."""
    overload(function, jit_options=OPTIONS | options, strict=False)(lambda *arguments: implementation)


def _dot(*vectors: Any) -> float:
    a, b = vectors
    total = 0.0
    for index in range(len(a)):
        total += a[index] * b[index]
    return total


def _exp(*arguments: float) -> float:
    """exp(x) = 2ᵏ·exp(r), to about one rounding. Unlike a call of the C library, it can run on vector instructions."""
    x = arguments[0]
    x = -750.0 if x < -750 else 750.0 if x > 750 else x
    shifted = x * (1 / math.log(2)) + ROUNDER
    k = shifted - ROUNDER
    r = (x - k * LOG_2[0]) - k * LOG_2[1]
    even = odd = 0.0
    for index in range(12, 0, -2):  # Taylor's series, in two halves that the processor can overlap
        even, odd = even * (r * r) + TAYLOR[index], odd * (r * r) + TAYLOR[index + 1]
    power = np.float64(shifted).view(np.int64) - np.float64(ROUNDER).view(np.int64) + 2 * EXPONENT_BIAS
    half = (power & 4095) >> 1  # two factors reach the smallest and the largest doubles
    factors = np.int64(half << 52).view(np.float64), np.int64((power - half) << 52).view(np.float64)
    return (1 + (r + r * r * (even + r * odd))) * factors[0] * factors[1]


def _on_floats(function: Callable[..., float]) -> Callable[..., float]:
    return lambda *arguments: function(*arguments)


_call_loss, _call_block = caller(LOSS_SIGNATURE), caller(BLOCK_SIGNATURE)
implement(graph.fill_derivatives, lambda *arguments: _call_block(arguments[0].block_derivatives, arguments[1:]))
implement(graph.derivatives, lambda *arguments: _call_loss(arguments[0].derivatives, arguments[1:]))
implement(arithmetic.dot, _dot, fastmath=ANY_ORDER)
implement(arithmetic.exp, _exp, fastmath={"contract"}, forceinline=True)
for _elementary, _name in arithmetic.ELEMENTARY.items():
    if _elementary is not arithmetic.exp:
        implement(_elementary, _on_floats(getattr(math, _name)))
