# The functions that formulas call, on vectors. The polynomials come from the including module.

from libc.math cimport INFINITY, NAN

from .vector cimport (
    VECTOR_BYTES, Bits, bits_of, equal, from_bits, larger, less, load, real, select, shift_left,
    smaller, splat, store, swap_groups, vec, zip_groups,
)


cdef inline int fraction_bits() noexcept nogil:
    return 23 if sizeof(real) == 4 else 52


cdef inline vec by_precision(double single, double otherwise) noexcept nogil:
    return splat(single if sizeof(real) == 4 else otherwise)


cdef inline Bits sign_of(vec a) noexcept nogil:
    return bits_of(a) & bits_of(-splat(0))


cdef inline vec absolute(vec a) noexcept nogil:
    return from_bits(bits_of(a) & ~bits_of(-splat(0)))


cdef inline vec product(vec a, vec b) noexcept nogil:
    return select(equal(b, splat(0)), splat(0), a * b)


cdef inline vec log2_high() noexcept nogil:
    """Short enough for its product with any exponent to be exact."""
    return by_precision(0.693145751953125, 0.6931471803691238)


cdef inline vec log2_low() noexcept nogil:
    return by_precision(1.4286068203094173e-06, 1.9082149292705877e-10)


cdef inline vec nearest_power(vec x, double factor, vec offset, vec* scale) noexcept nogil:
    """Return the integer n nearest to x * factor / log(2), and set scale to 2**(n + offset)."""
    # Adding this rounds to an integer, and leaves the biased exponent in the lowest bits.
    cdef vec shift = by_precision(1.5 * 2.0 ** 23 + 127, 1.5 * 2.0 ** 52 + 1023) + offset
    cdef vec shifted = x * splat(factor * 1.4426950408889634) + shift
    scale[0] = from_bits(shift_left(bits_of(shifted), fraction_bits()))
    return shifted - shift


cdef inline vec reduced(vec x, vec offset, vec* scale) noexcept nogil:
    """Return a small r, and set scale, so that exp(x) * 2**offset = scale * exp(r)."""
    cdef vec n = nearest_power(x, 1, offset, scale)
    return (x - n * log2_high()) - n * log2_low()


cdef inline vec times_exp(vec scale, vec r) noexcept nogil:
    return scale + scale * (r + r * r * exp_polynomial(r))


cdef inline vec decay(vec a) noexcept nogil:
    cdef vec scale
    cdef vec r = reduced(-smaller(by_precision(104, 746), a), splat(64), &scale)
    return times_exp(scale, r) * splat(2.0 ** -64)  # in two steps, to underflow gradually


cdef inline vec exp(vec x) noexcept nogil:
    cdef Bits small = less(x, splat(0))
    cdef vec scale
    x = smaller(by_precision(89, 710), larger(by_precision(-104, -746), x))
    cdef vec r = reduced(x, select(small, splat(64), splat(-1)), &scale)
    return times_exp(scale, r) * select(small, splat(2.0 ** -64), splat(2))


# Where there is a division anyway, exp(r) is (q + r) / (q - r), with q = r * coth(r / 2).
# That polynomial has half as many terms.
cdef inline vec decay_part(vec a, bint is_top) noexcept nogil:
    cdef vec scale
    cdef vec r = reduced(-smaller(by_precision(105, 747), a), splat(64), &scale)
    cdef vec q = coth_polynomial(r * r)
    return (q + r) * (scale * splat(2.0 ** -64)) if is_top else q - r


cdef inline vec decay_top(vec a) noexcept nogil:
    return decay_part(a, True)


cdef inline vec decay_bottom(vec a) noexcept nogil:
    return decay_part(a, False)


cdef inline vec logistic(vec z) noexcept nogil:
    """Both sides of the fraction are scaled down, so that neither overflows."""
    cdef vec scale
    cdef vec r = reduced(-smaller(splat(40), larger(by_precision(-105, -746), z)), splat(-64), &scale)
    cdef vec q = coth_polynomial(r * r), top = (q - r) * splat(2.0 ** -64)
    return top / (top + scale * (q + r))


cdef inline vec tanh(vec z) noexcept nogil:
    """From exp(2 |z|) = scale * (q + r) / (q - r), in a form where little cancels."""
    cdef vec scale, a = smaller(splat(20), absolute(z))
    cdef vec r = (a + a) - nearest_power(a, 2, splat(0), &scale) * splat(0.6931471805599453)
    cdef vec q = coth_polynomial(r * r), below = scale - splat(1), above = scale + splat(1)
    return from_bits(bits_of((below * q + above * r) / (above * q + below * r)) | sign_of(z))


cdef inline vec log1p(vec a) noexcept nogil:
    cdef vec s = a / (splat(2) + a)
    return s * log_polynomial(s * s)


cdef inline vec infinity() noexcept nogil:
    return splat(INFINITY)


cdef inline Bits bits_from(int lowest) noexcept nogil:
    return shift_left(equal(splat(0), splat(0)), lowest)


cdef inline vec upper_half(vec a) noexcept nogil:
    """The product of two of these is exact."""
    return from_bits(bits_of(a) & bits_from(fraction_bits() // 2 + 1))


cdef inline vec split_log(vec a, vec* low) noexcept nogil:
    """Return the upper half of log(a), for a finite a > 0. With `low` it has nine more bits."""
    cdef vec whole = by_precision(2.0 ** 23, 2.0 ** 52)
    cdef Bits subnormal = less(a, by_precision(2.0 ** -126, 2.0 ** -1022))
    a = select(subnormal, a * whole, a)
    # a = 2**k * m, and m lies within 7% of one of three centres.
    cdef Bits one = bits_of(splat(1))
    cdef Bits exponent = bits_of(a) + one - bits_of(splat(0.5 ** 0.5)) & bits_from(fraction_bits())
    cdef vec m = from_bits(bits_of(a) + one - exponent)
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
    low[0] = ((base - high) + (short + short)) + rest
    return high


cdef inline vec one_of(
    Bits first, double if_first, Bits second, double if_second, double otherwise
) noexcept nogil:
    return select(first, splat(if_first), select(second, splat(if_second), splat(otherwise)))


cdef inline vec log(vec x) noexcept nogil:
    cdef vec low, high = split_log(x, &low)
    cdef vec special = one_of(less(x, splat(0)), NAN, equal(x, splat(0)), -INFINITY, 0) + x
    return select(less(splat(0), x) & less(x, infinity()), high + low, special)


cdef inline vec positive_power(vec a, vec y) noexcept nogil:
    """All is summed in two parts, so that a result which is representable comes out exact."""
    cdef vec low, high = split_log(a, &low), scale, short = upper_half(y)
    cdef vec first = short * high, second = (y - short) * high + y * low
    cdef vec bounded = smaller(by_precision(89, 710), larger(by_precision(-104, -746), first + second))
    cdef Bits small = less(bounded, splat(0)), within = equal(bounded, first + second)
    cdef vec n = nearest_power(bounded, 1, select(small, splat(64), splat(-1)), &scale)
    first = select(within, first, bounded) - n * log2_high()
    second = select(within, second, splat(0)) - n * log2_low()
    cdef vec r = first + second, near = splat(1) + first
    near = near + ((((splat(1) - near) + first) + second) + r * r * exp_polynomial(r))
    return near * scale * select(small, splat(2.0 ** -64), splat(2))


cdef inline vec power(vec x, vec y) noexcept nogil:
    """As C's, but NaN if either is."""
    cdef vec a = absolute(x), huge = splat(2.0 ** 70), whole = by_precision(2.0 ** 23, 2.0 ** 52)
    cdef vec value = positive_power(a, smaller(huge, larger(-huge, y)))
    cdef Bits is_zero = equal(a, splat(0)), is_edge = is_zero | equal(a, infinity())
    value = select(
        is_edge & ~equal(y, splat(0)), select(is_zero ^ less(y, splat(0)), splat(0), infinity()), value
    )
    # Adding `whole` rounds to an integer, whose lowest bit then tells if it is odd.
    cdef vec size = absolute(y), shift = select(less(size, whole), whole, splat(0))
    cdef Bits is_integer = equal((size + shift) - shift, size)
    cdef Bits odd = shift_left(bits_of(size + shift), 8 * sizeof(real) - 1)
    cdef Bits sign = bits_of(x) & odd & is_integer & less(size, whole + whole)
    cdef Bits is_real = equal(x, x) & equal(y, y) & (is_integer | is_edge | less(splat(0), x))
    return select(is_real, from_bits(bits_of(value) | sign), splat(NAN))


cdef inline vec complex_of(vec real_parts, vec imaginary_parts) noexcept nogil:
    return zip_groups(real_parts, imaginary_parts, sizeof(real), 0)


cdef inline vec part_of(vec a, bint imaginary) noexcept nogil:
    return zip_groups(a, a, sizeof(real), imaginary)


cdef inline vec complex_constant(real value) noexcept nogil:
    return complex_of(splat(value), splat(0))


cdef inline vec conjugate(vec a) noexcept nogil:
    return a * complex_of(splat(1), splat(-1))


cdef inline vec complex_product(vec a, vec b) noexcept nogil:
    return part_of(a, 0) * b + part_of(a, 1) * swap_groups(conjugate(b), sizeof(real))


cdef inline vec complex_quotient(vec a, vec b) noexcept nogil:
    """Smith's method: dividing b by its larger part keeps |b|**2 from overflowing."""
    cdef vec c = part_of(b, 0), d = part_of(b, 1)
    cdef Bits upright = less(absolute(c), absolute(d))
    cdef vec large = select(upright, d, c), small = select(upright, c, d)
    cdef vec ratio = select(equal(small, splat(0)), splat(0), small / large)
    cdef vec one = splat(1)
    cdef vec turned = complex_of(select(upright, ratio, one), -select(upright, one, ratio))
    return complex_product(turned, a) / (large + small * ratio)
