"""sin, cos, exp, log and tanh over blocks, in loops that LLVM vectorises.

A call to libm costs several nanoseconds and stops a loop from vectorising. These use arithmetic
and selection alone: each reduces its argument to a short interval and applies a polynomial.
They are within 2 units in the last place of the true value, and treat infinities, NaN, zeros and
subnormals as NumPy does. A result depends on its own argument only.

`out` and `values` are distinct contiguous float64 arrays, of which `count` elements are used.
"""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from evodb.arrays import Array
from evodb.jit import helper

# Chebyshev fits (mpmath.chebyfit), highest power first. With z = x²:
#   sin x     = x + x z SINE(z)       |x| <= π/4 + 0.004
#   cos x     = 1 + z COSINE(z)       |x| <= π/4 + 0.004
#   exp x     = 1 + x + z EXP(x)      |x| <= log(2)/2
#   2 atanh x = 2x + x z LOG(z)       |x| <= 3 - 2√2
#   tanh x    = x + x z TANH(z)       |x| <= 0.55
_SINE = (
    -7.586082029576873e-13,
    1.6058521131304068e-10,
    -2.5052106165942293e-08,
    2.755731921914673e-06,
    -0.00019841269841264816,
    0.008333333333333331,
    -0.16666666666666666,
)
_COSINE = (
    -1.1366953952278162e-11,
    2.087586892506649e-09,
    -2.755731545338422e-07,
    2.4801587293366606e-05,
    -0.0013888888888880352,
    0.04166666666666664,
    -0.5,
)
_EXP = (
    2.0914685161418067e-09,
    2.5105214474751413e-08,
    2.7557273647451087e-07,
    2.7557255406285044e-06,
    2.480158732554432e-05,
    0.00019841269874815834,
    0.001388888888888375,
    0.008333333333326136,
    0.04166666666666667,
    0.1666666666666667,
    0.5,
)
_LOG = (
    0.1461644968504345,
    0.15331721600556036,
    0.18182889125261723,
    0.2222221113479508,
    0.28571428625975487,
    0.39999999999899505,
    0.666666666666667,
)
_TANH = (
    -2.0602765376366296e-05,
    8.511313685577664e-05,
    -0.00023463474108872368,
    0.0005889360520074057,
    -0.001455661830100716,
    0.003592110378689024,
    -0.008863234397814355,
    0.021869488493666944,
    -0.053968253967434016,
    0.13333333333332714,
    -0.3333333333333333,
)

# Each is the sum of its parts, which carry more digits than one float can.
_HALF_PI = (1.5707963267948966, 6.123233995736766e-17, -1.4973849048591698e-33)
_LOG_TWO = (0.6931471805599453, 2.3190468138462996e-17)

_ROUNDER = 1.5 * 2.0**52  # adding it rounds to an integer, and leaves that in the lowest bits
_LARGEST_ANGLE = 2.0**45  # beyond it, rounding in x * 2/π could leave the fitted interval
_SMALLEST_NORMAL = 2.0**-1022
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))


@intrinsic  # type: ignore[untyped-decorator]
def _fma(_context: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c with one rounding, on which the accuracy rests. Numba has no such function."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.fma(*arguments)

    return types.float64(types.float64, types.float64, types.float64), generate


@helper
def _polynomial(x: float, coefficients: tuple[float, ...]) -> float:
    total = coefficients[0]
    for coefficient in coefficients[1:]:
        total = _fma(total, x, coefficient)
    return total


@helper
def _to_bits(x: float) -> int:
    return int(np.float64(x).view(np.int64))


@helper
def _from_bits(bits: int) -> float:
    return float(np.int64(bits).view(np.float64))


@helper
def _sine(x: float, quarter_turns: int) -> float:
    """sin(x + quarter_turns * π/2)."""
    rounded = _fma(x, 2 / math.pi, _ROUNDER)
    multiple = _ROUNDER - rounded
    rest = _fma(multiple, _HALF_PI[0], x)
    rest = _fma(multiple, _HALF_PI[1], rest)
    rest = _fma(multiple, _HALF_PI[2], rest)
    square = rest * rest
    sine = _fma(rest * square, _polynomial(square, _SINE), rest)
    cosine = _fma(square, _polynomial(square, _COSINE), 1.0)
    quadrant = _to_bits(rounded) + quarter_turns
    result: float = cosine if quadrant & 1 else sine
    return -result if quadrant & 2 else result


@helper
def _is_huge(x: float) -> bool:
    return (abs(x) > _LARGEST_ANGLE) & (abs(x) < math.inf)


@helper
def _exp(x: float) -> float:
    # Past these the result is inf or 0 anyway. NaN fails both tests, and so survives.
    x = 710.0 if x > 710.0 else x
    x = -746.0 if x < -746.0 else x
    rounded = _fma(x, 1 / _LOG_TWO[0], _ROUNDER)
    multiple = _ROUNDER - rounded
    rest = _fma(multiple, _LOG_TWO[1], _fma(multiple, _LOG_TWO[0], x))
    result = 1.0 + _fma(rest * rest, _polynomial(rest, _EXP), rest)
    # The power of two is applied in halves, as the whole may be too large or small for a float.
    exponent = _to_bits(rounded) - _to_bits(_ROUNDER)
    half = exponent >> 1
    result *= _from_bits((half + 1023) << 52)
    return float(result * _from_bits((exponent - half + 1023) << 52))


@helper
def sin_into(out: Array, values: Array, count: int) -> None:
    any_huge = False
    for index in range(count):
        x = values[index]
        result = _sine(x, 0)
        out[index] = x if x == 0 else result  # keeps the sign of zero
        any_huge |= _is_huge(x)
    if any_huge:
        for index in range(count):
            if _is_huge(values[index]):
                out[index] = math.sin(values[index])


@helper
def cos_into(out: Array, values: Array, count: int) -> None:
    any_huge = False
    for index in range(count):
        x = values[index]
        out[index] = _sine(x, 1)
        any_huge |= _is_huge(x)
    if any_huge:
        for index in range(count):
            if _is_huge(values[index]):
                out[index] = math.cos(values[index])


@helper
def exp_into(out: Array, values: Array, count: int) -> None:
    for index in range(count):
        out[index] = _exp(values[index])


@helper
def log_into(out: Array, values: Array, count: int) -> None:
    for index in range(count):
        x = values[index]
        # x = 2**exponent * (1 + rest), with 1 + rest between √½ and √2.
        subnormal = x < _SMALLEST_NORMAL
        bits = _to_bits(x * (2.0**54 if subnormal else 1.0))
        shift = (bits - _ROOT_HALF_BITS) >> 52
        rest = _from_bits(bits - (shift << 52)) - 1.0
        # AVX2 cannot convert 64-bit integers to floats, so the rounder does it.
        exponent = _from_bits(_to_bits(_ROUNDER) + shift) - _ROUNDER - (54.0 if subnormal else 0.0)
        # log(1 + rest) = 2 atanh(ratio), and 2 ratio = rest - ratio * rest, where rest is exact.
        ratio = rest / (2.0 + rest)
        square = ratio * ratio
        small = _fma(ratio, _fma(square, _polynomial(square, _LOG), -rest), exponent * _LOG_TWO[1])
        result = _fma(exponent, _LOG_TWO[0], rest + small)
        result = result if x < math.inf else x
        result = math.nan if x < 0 else result
        out[index] = -math.inf if x == 0 else result


@helper
def tanh_into(out: Array, values: Array, count: int) -> None:
    for index in range(count):
        x = values[index]
        size = abs(x)
        square = size * size
        near = _fma(size * square, _polynomial(square, _TANH), size)
        far = 1.0 - 2.0 / (_exp(2.0 * size) + 1.0)  # cancels badly near zero
        out[index] = math.copysign(near if size < 0.55 else far, x)
