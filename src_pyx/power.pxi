# log and power on vectors. It builds on functions.pxi.

from libc.math cimport INFINITY, NAN

from .vector cimport any_lane


# The logarithm of a base's size. The two parts have nine more bits than one.
cdef struct Log:
    vec high, low
    bint is_ordinary  # a constant in each stamped copy: then nothing needs a test or a branch


cdef inline vec infinity() noexcept nogil:
    return splat(INFINITY)


cdef inline Bits bits_from(int lowest) noexcept nogil:
    return shift_left(equal(splat(0), splat(0)), lowest)


cdef inline vec upper_half(vec a) noexcept nogil:
    """The product of two of these is exact."""
    return from_bits(bits_of(a) & bits_from(fraction_bits() // 2 + 1))


cdef inline vec whole() noexcept nogil:
    """Adding this rounds to an integer, and leaves it in the lowest bits."""
    return by_precision(2.0 ** 23, 2.0 ** 52)


cdef inline vec exponent_of(Bits bits) noexcept nogil:
    """NaN for a negative number."""
    return from_bits(bits >> fraction_bits() | bits_of(whole())) - (
        whole() + by_precision(127, 1023)
    )


cdef inline Bits is_ordinary(vec x, vec y) noexcept nogil:
    """Whether x is surely positive and normal, its power normal, and y times that finite."""
    cdef vec reach = (absolute(exponent_of(bits_of(x))) + splat(1)) * larger(splat(1), absolute(y))
    return less(reach, by_precision(116, 1008))


cdef inline Log split_log(vec x, bint is_ordinary) noexcept nogil:
    """Right for a finite x that is not 0. The high part has only an upper half."""
    cdef vec a = x, largest = by_precision(3.4028234663852886e38, 1.7976931348623157e308)
    cdef Bits subnormal = less(absolute(x), by_precision(2.0 ** -126, 2.0 ** -1022))
    if not is_ordinary:  # the bits of a NaN would overflow
        a = select(subnormal, absolute(x) * whole(), smaller(absolute(x), largest))
    # a = 2**k * m, and m lies within 7% of one of three centres.
    cdef Bits one = bits_of(splat(1)), gap = one - bits_of(splat(0.5 ** 0.5))
    cdef Bits exponent = bits_of(a) + gap & bits_from(fraction_bits())
    cdef vec m = from_bits(bits_of(a) - exponent + one)
    cdef vec k = exponent_of(exponent)
    if not is_ordinary:
        k = select(subnormal, k - splat(fraction_bits()), k)
    cdef Bits under = less(m, splat(0.893)), over = less(splat(1.118), m)
    cdef vec centre = one_of(under, 0.796875, over, 1.25, 1)
    cdef vec base = k * log2_high() + one_of(under, -0.22705078125, over, 0.22314453125, 0)
    cdef vec rest = k * log2_low() + one_of(
        under, -6.669385346084858e-06, over, -9.799357902442336e-07, 0
    )
    # log(m / centre) = 2 * atanh(s)
    cdef vec top = m - centre, bottom = upper_half(m + centre), inverse = splat(1) / (m + centre)
    cdef vec short = upper_half(top * inverse), twice = short + short
    cdef vec missed = ((top - short * bottom) - short * (m - (bottom - centre))) * inverse
    cdef vec s = short + missed
    rest = rest + splat(2) * missed + s * (s * s) * atanh_polynomial(s * s)
    cdef vec high = upper_half(base + twice + rest)
    return Log(high, ((base - high) + twice) + rest, is_ordinary)


cdef inline vec one_of(
    Bits first, double if_first, Bits second, double if_second, double otherwise
) noexcept nogil:
    return select(first, splat(if_first), select(second, splat(if_second), splat(otherwise)))


cdef inline vec log(Log parts, vec x) noexcept nogil:
    if parts.is_ordinary:
        return parts.high + parts.low
    cdef vec special = one_of(less(x, splat(0)), NAN, equal(x, splat(0)), -INFINITY, 0) + x
    return select(less(splat(0), x) & less(x, infinity()), parts.high + parts.low, special)


cdef inline vec positive_power(Log base, vec y) noexcept nogil:
    """All is summed in two parts, so that a result which is representable comes out exact."""
    cdef vec high = base.high, low = base.low, scale, short = upper_half(y)
    cdef vec first = short * high, second = (y - short) * high + y * low
    cdef vec bounded = first + second, offset = splat(0), rest = splat(1)
    cdef Bits small, within
    if not base.is_ordinary:
        bounded = within_reach(bounded)
        small, within = less(bounded, splat(0)), equal(bounded, first + second)
        first, second = select(within, first, bounded), select(within, second, splat(0))
        # Even offsets leave the rounding of n as it is.
        offset = select(small, splat(64), splat(-2))
        rest = select(small, splat(2.0 ** -64), splat(4))
    cdef vec n = nearest_power(bounded, 1, offset, &scale)
    first, second = first - n * log2_high(), second - n * log2_low()
    cdef vec r = first + second, near = splat(1) + first
    near = near + ((((splat(1) - near) + first) + second) + r * r * exp_polynomial(r))
    return near * scale * rest


cdef inline vec power(Log base, vec x, vec y) noexcept nogil:
    """As C's, but NaN if either is."""
    if base.is_ordinary:
        return positive_power(base, y)
    cdef vec a = absolute(x), huge = splat(2.0 ** 70)
    cdef vec value = positive_power(base, smaller(huge, larger(-huge, y)))
    if not any_lane(~(less(splat(0), x) & less(x, infinity()))):
        return value
    cdef Bits is_zero = equal(a, splat(0)), is_edge = is_zero | equal(a, infinity())
    cdef vec limit = select(is_zero ^ less(y, splat(0)), splat(0), infinity())
    value = select(is_edge & ~equal(y, splat(0)), limit, value)
    cdef vec size = absolute(y), shift = select(less(size, whole()), whole(), splat(0))
    cdef Bits is_integer = equal((size + shift) - shift, size)
    cdef Bits odd = shift_left(bits_of(size + shift), 8 * sizeof(real) - 1)
    cdef Bits sign = bits_of(x) & odd & is_integer & less(size, whole() + whole())
    cdef Bits is_real = equal(x, x) & equal(y, y) & (is_integer | is_edge | less(splat(0), x))
    return select(is_real, from_bits(bits_of(value) | sign), splat(NAN))


cdef inline vec lowered(Log base, vec x, vec y, vec value, vec factor) noexcept nogil:
    """A quotient serves wherever its top has neither lost digits nor overflowed."""
    cdef vec top = value * factor, least = by_precision(2.0 ** -126, 2.0 ** -1022), lower
    cdef Bits serves = (
        less(least, absolute(value)) & less(absolute(top), infinity()) & less(splat(0), absolute(x))
    )
    if base.is_ordinary or not any_lane(~serves):
        return top / x
    lower = power(base, x, y - splat(1))
    return select(serves, top / x, select(equal(lower, splat(0)), lower, product(lower, factor)))
