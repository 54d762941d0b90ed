# The functions that formulas call, on vectors. The polynomials come from the including module.

from .vector cimport (
    Bits, bits_of, equal, from_bits, larger, less, real, select, shift_left, smaller, splat,
    swap_groups, vec, zip_groups,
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


cdef inline vec within_reach(vec x) noexcept nogil:
    """Beyond these bounds exp is 0 or infinite."""
    return smaller(by_precision(89, 710), larger(by_precision(-104, -746), x))


cdef inline vec exp(vec x) noexcept nogil:
    cdef Bits small = less(x, splat(0))
    cdef vec scale
    cdef vec r = reduced(within_reach(x), select(small, splat(64), splat(-1)), &scale)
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
    z = smaller(splat(40), larger(by_precision(-105, -746), z))
    cdef vec r = reduced(-z, splat(-64), &scale)
    cdef vec q = coth_polynomial(r * r), top = (q - r) * splat(2.0 ** -64)
    return top / (top + scale * (q + r))


cdef inline vec tanh(vec z) noexcept nogil:
    """From exp(2 |z|) = scale * (q + r) / (q - r), in a form where little cancels."""
    cdef vec scale, a = smaller(splat(20), absolute(z))
    cdef vec r = (a + a) - nearest_power(a, 2, splat(0), &scale) * splat(0.6931471805599453)
    cdef vec q = coth_polynomial(r * r), top = (scale - splat(1)) * q + (scale + splat(1)) * r
    return from_bits(bits_of(top / (top + splat(2) * (q - r))) | sign_of(z))


cdef inline vec log1p(vec a) noexcept nogil:
    cdef vec s = a / (splat(2) + a)
    return s * log_polynomial(s * s)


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
