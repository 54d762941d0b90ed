# The functions that formulas call, on vectors. The polynomials come from the including module.

from libc.math cimport log as log_double, logf, pow as pow_double, powf

from .vector cimport (
    VECTOR_BYTES, Bits, bits_of, equal, from_bits, larger, less, load, real, select, shift_left,
    smaller, splat, store, swap_groups, vec, zip_groups,
)


cdef inline vec by_precision(double single, double otherwise) noexcept nogil:
    return splat(single if sizeof(real) == 4 else otherwise)


cdef inline Bits sign_of(vec a) noexcept nogil:
    return bits_of(a) & bits_of(-splat(0))


cdef inline vec absolute(vec a) noexcept nogil:
    return from_bits(bits_of(a) & ~bits_of(-splat(0)))


cdef inline vec product(vec a, vec b) noexcept nogil:
    return select(equal(b, splat(0)), splat(0), a * b)


cdef inline vec split_exp(vec x, vec offset, vec* scale) noexcept nogil:
    """Return p, and set scale, so that exp(x) * 2**offset = scale * (1 + p)."""
    # Adding this rounds to an integer, and leaves the biased exponent in the lowest bits.
    cdef vec shift = by_precision(1.5 * 2.0 ** 23 + 127, 1.5 * 2.0 ** 52 + 1023) + offset
    cdef vec shifted = x * splat(1.4426950408889634) + shift
    cdef vec n = shifted - shift
    # The first part of log(2) is short enough for its product with n to be exact.
    cdef vec r = x - n * by_precision(0.693145751953125, 0.6931471803691238)
    r = r - n * by_precision(1.4286068203094173e-06, 1.9082149292705877e-10)
    scale[0] = from_bits(shift_left(bits_of(shifted), 23 if sizeof(real) == 4 else 52))
    return r + r * r * exp_polynomial(r)


cdef inline vec decay(vec a) noexcept nogil:
    cdef vec scale
    cdef vec p = split_exp(-smaller(by_precision(104, 746), a), splat(64), &scale)
    return (scale + scale * p) * splat(2.0 ** -64)  # in two steps, to underflow gradually


cdef inline vec exp(vec x) noexcept nogil:
    cdef Bits small = less(x, splat(0))
    cdef vec scale
    x = smaller(by_precision(89, 710), larger(by_precision(-104, -746), x))
    cdef vec p = split_exp(x, select(small, splat(64), splat(-1)), &scale)
    return (scale + scale * p) * select(small, splat(2.0 ** -64), splat(2))


cdef inline vec logistic(vec z) noexcept nogil:
    """Both sides of the fraction are scaled down, so that neither overflows."""
    cdef vec scale, one = splat(2.0 ** -64)
    z = smaller(splat(40), larger(by_precision(-105, -746), z))
    cdef vec p = split_exp(-z, splat(-64), &scale)
    return one / ((one + scale) + scale * p)


cdef inline vec tanh(vec z) noexcept nogil:
    cdef vec scale
    cdef vec p = split_exp(smaller(splat(20), absolute(z)) * splat(-2), splat(0), &scale)
    cdef vec gap = (splat(1) - scale) - scale * p  # 1 - exp(-2 |z|)
    return from_bits(bits_of(gap / (splat(2) - gap)) | sign_of(z))


cdef inline vec log1p(vec a) noexcept nogil:
    cdef vec s = a / (splat(2) + a)
    return s * log_polynomial(s * s)


cdef inline vec normal_tail(vec a) noexcept nogil:
    return tail_polynomial(a) / tail_divisor_polynomial(a)


cdef inline vec power(vec x, vec y) noexcept nogil:
    cdef real bases[16]
    cdef real exponents[16]
    cdef size_t i
    store(<char*>bases, x, VECTOR_BYTES)
    store(<char*>exponents, y, VECTOR_BYTES)
    for i in range(VECTOR_BYTES // sizeof(real)):
        if sizeof(real) == 4:
            bases[i] = powf(bases[i], exponents[i])
        else:
            bases[i] = pow_double(bases[i], exponents[i])
    return load(<const char*>bases)


cdef inline vec log(vec x) noexcept nogil:
    """Only power's derivatives need it."""
    cdef real values[16]
    cdef size_t i
    store(<char*>values, x, VECTOR_BYTES)
    for i in range(VECTOR_BYTES // sizeof(real)):
        values[i] = logf(values[i]) if sizeof(real) == 4 else log_double(values[i])
    return load(<const char*>values)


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
