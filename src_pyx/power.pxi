# log and power on vectors. It builds on functions.pxi.

from libc.math cimport INFINITY, NAN

from .vector cimport any_lane


# The logarithm of a base's size. The two parts have nine more bits than one.
cdef struct Log:
    vec high, low


cdef inline vec infinity() noexcept nogil:
    return splat(INFINITY)


cdef inline Bits bits_from(int lowest) noexcept nogil:
    return shift_left(equal(splat(0), splat(0)), lowest)


cdef inline vec upper_half(vec a) noexcept nogil:
    """The product of two of these is exact."""
    return from_bits(bits_of(a) & bits_from(fraction_bits() // 2 + 1))


cdef inline Log split_log(vec x) noexcept nogil:
    """Right for a finite x that is not 0. The high part has only an upper half."""
    cdef vec a = absolute(x), whole = by_precision(2.0 ** 23, 2.0 ** 52)
    cdef Bits subnormal = less(a, by_precision(2.0 ** -126, 2.0 ** -1022))
    cdef vec largest = by_precision(3.4028234663852886e38, 1.7976931348623157e308)
    a = select(subnormal, a * whole, smaller(a, largest))  # the bits of a NaN would overflow
    # a = 2**k * m, and m lies within 7% of one of three centres.
    cdef Bits one = bits_of(splat(1)), gap = one - bits_of(splat(0.5 ** 0.5))
    cdef Bits exponent = bits_of(a) + gap & bits_from(fraction_bits())
    cdef vec m = from_bits(bits_of(a) - exponent + one)
    cdef vec k = from_bits(exponent >> fraction_bits() | bits_of(whole)) - select(
        subnormal, whole + by_precision(127 + 23, 1023 + 52), whole + by_precision(127, 1023)
    )
    cdef Bits under = less(m, splat(0.893)), over = less(splat(1.118), m)
    cdef vec centre = one_of(under, 0.796875, over, 1.25, 1)
    cdef vec base = k * log2_high() + one_of(under, -0.22705078125, over, 0.22314453125, 0)
    cdef vec rest = k * log2_low() + one_of(
        under, -6.669385346084858e-06, over, -9.799357902442336e-07, 0
    )
    # log(m / centre) = 2 * atanh(s)
    cdef vec top = m - centre, bottom = upper_half(m + centre), inverse = splat(1) / (m + centre)
    cdef vec s = top * inverse, short = upper_half(s)
    cdef vec missed = ((top - short * bottom) - short * (m - (bottom - centre))) * inverse
    s = short + missed
    rest = (rest + (missed + missed)) + s * (s * s) * atanh_polynomial(s * s)
    cdef vec high = upper_half(base + (short + short) + rest)
    return Log(high, ((base - high) + (short + short)) + rest)


cdef inline vec one_of(
    Bits first, double if_first, Bits second, double if_second, double otherwise
) noexcept nogil:
    return select(first, splat(if_first), select(second, splat(if_second), splat(otherwise)))


cdef inline vec log(Log parts, vec x) noexcept nogil:
    cdef vec special = one_of(less(x, splat(0)), NAN, equal(x, splat(0)), -INFINITY, 0) + x
    return select(less(splat(0), x) & less(x, infinity()), parts.high + parts.low, special)


cdef inline vec positive_power(Log base, vec y) noexcept nogil:
    """All is summed in two parts, so that a result which is representable comes out exact."""
    cdef vec high = base.high, low = base.low, scale, short = upper_half(y)
    cdef vec first = short * high, second = (y - short) * high + y * low
    cdef vec bounded = within_reach(first + second)
    cdef Bits small = less(bounded, splat(0)), within = equal(bounded, first + second)
    cdef vec n = nearest_power(bounded, 1, select(small, splat(64), splat(-1)), &scale)
    first = select(within, first, bounded) - n * log2_high()
    second = select(within, second, splat(0)) - n * log2_low()
    cdef vec r = first + second, near = splat(1) + first
    near = near + ((((splat(1) - near) + first) + second) + r * r * exp_polynomial(r))
    return near * scale * select(small, splat(2.0 ** -64), splat(2))


cdef inline vec power(Log base, vec x, vec y) noexcept nogil:
    """As C's, but NaN if either is."""
    cdef vec a = absolute(x), huge = splat(2.0 ** 70), whole = by_precision(2.0 ** 23, 2.0 ** 52)
    cdef vec value = positive_power(base, smaller(huge, larger(-huge, y)))
    if not any_lane(~(less(splat(0), x) & less(x, infinity()))):
        return value
    cdef Bits is_zero = equal(a, splat(0)), is_edge = is_zero | equal(a, infinity())
    cdef vec limit = select(is_zero ^ less(y, splat(0)), splat(0), infinity())
    value = select(is_edge & ~equal(y, splat(0)), limit, value)
    # Adding `whole` rounds to an integer, whose lowest bit then tells if it is odd.
    cdef vec size = absolute(y), shift = select(less(size, whole), whole, splat(0))
    cdef Bits is_integer = equal((size + shift) - shift, size)
    cdef Bits odd = shift_left(bits_of(size + shift), 8 * sizeof(real) - 1)
    cdef Bits sign = bits_of(x) & odd & is_integer & less(size, whole + whole)
    cdef Bits is_real = equal(x, x) & equal(y, y) & (is_integer | is_edge | less(splat(0), x))
    return select(is_real, from_bits(bits_of(value) | sign), splat(NAN))


cdef inline vec lowered(Log base, vec x, vec y, vec value) noexcept nogil:
    """A quotient serves wherever it and the value are normal numbers."""
    cdef vec quotient = value / x, least = by_precision(2.0 ** -126, 2.0 ** -1022)
    cdef Bits serves = (
        less(least, absolute(value)) & less(least, absolute(quotient))
        & less(absolute(quotient), infinity())
    )
    if any_lane(~serves):
        return select(serves, quotient, power(base, x, y - splat(1)))
    return quotient
