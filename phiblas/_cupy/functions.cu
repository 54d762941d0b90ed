// The primitives that translated formulas call. `Part` is the real type of the arithmetic.

inline Part splat(double value) { return value; }
inline bool less(Part a, Part b) { return a < b; }
inline bool at_most(Part a, Part b) { return a <= b; }
inline bool equal(Part a, Part b) { return a == b; }
inline Part select(bool test, Part yes, Part no) { return test ? yes : no; }
inline Part larger(Part a, Part b) { return a > b ? a : b; }
inline Part smaller(Part a, Part b) { return a < b ? a : b; }
inline Part absolute(Part a) { return fabs(a); }
inline Part square_root(Part a) { return sqrt(a); }
inline Part power(Part a, Part b) { return a == a && b == b ? pow(a, b) : a + b; }
inline Part product(Part a, Part b) { return b == 0 ? 0 : a * b; }
inline Part decay(Part a) { return exp(-a); }
inline Part decay_top(Part a) { return decay(a); }
inline Part decay_bottom(Part) { return 1; }

inline Part lowered(Part a, Part b, Part value, Part factor) {
    Part top = value * factor, least = sizeof(Part) == 4 ? 0x1p-126 : 0x1p-1022;
    if (least < fabs(value) && isfinite(top) && a != 0) return top / a;
    Part lower = power(a, b - 1);
    return lower == 0 ? lower : product(lower, factor);
}

inline Part logistic(Part a) {
    Part e = exp(-fabs(a));
    return (a < 0 ? e : 1) / (1 + e);
}

template <class... Higher> Part polynomial(Part x, double lowest, Higher... higher) {
    if constexpr (sizeof...(higher) == 0) return lowest;
    else return multiply_add(polynomial(x, higher...), x, Part(lowest));
}

inline Part tail_polynomial(Part a) { return polynomial(a, TAIL); }
inline Part tail_divisor_polynomial(Part a) { return polynomial(a, TAIL_DIVISOR); }

inline Complex<Part> complex_constant(double value) { return {Part(value), 0}; }

// Smith's method: dividing b by its larger part keeps |b|**2 from overflowing.
inline Complex<Part> complex_quotient(Complex<Part> a, Complex<Part> b) {
    bool upright = fabs(b.re) < fabs(b.im);
    Part large = upright ? b.im : b.re, small = upright ? b.re : b.im;
    Part ratio = small == 0 ? 0 : small / large, divisor = large + small * ratio;
    Complex<Part> turned = {upright ? ratio : 1, upright ? -1 : -ratio};
    Complex<Part> top = complex_product(turned, a);
    return {top.re / divisor, top.im / divisor};
}
