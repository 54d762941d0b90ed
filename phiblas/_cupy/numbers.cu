// The types that arrays hold, and the conversions between them.

struct Half { unsigned short bits; };
struct BFloat { unsigned short bits; };
struct Bool { unsigned char bits; };
template <class T> struct alignas(2 * sizeof(T)) Complex { T re, im; };

template <class T> constexpr bool is_complex = false;
template <class T> constexpr bool is_complex<Complex<T>> = true;
template <class A, class B> constexpr bool is_same = false;
template <class A> constexpr bool is_same<A, A> = true;
template <class T> constexpr bool is_real = is_same<T, float> || is_same<T, double>;

#ifdef __CUDACC_RTC__
inline float from_half(unsigned short bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}

inline unsigned short to_half(float value) {
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}
#endif

inline unsigned short to_bfloat(float value) {
#if __CUDA_ARCH__ >= 800
    unsigned short rounded;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(rounded) : "f"(value));
    return rounded;
#else
    unsigned bits = __float_as_uint(value);
    return value == value ? (bits + 0x7fff + (bits >> 16 & 1)) >> 16 : 0x7fc0;
#endif
}

// An inexact result gets an odd last bit, so that rounding it again is like rounding once.
inline float round_to_odd(float value) { return value; }
inline float round_to_odd(double value) {
    float cut = __double2float_rz(value);
    return __uint_as_float(__float_as_uint(cut) | (cut != value));
}

template <class T> Complex<T> operator+(Complex<T> a, Complex<T> b) {
    return {a.re + b.re, a.im + b.im};
}
template <class T> Complex<T> operator-(Complex<T> a) { return {-a.re, -a.im}; }
template <class T> Complex<T> operator-(Complex<T> a, Complex<T> b) { return a + -b; }

template <class T> T conjugate(T a) { return a; }
template <class T> Complex<T> conjugate(Complex<T> a) { return {a.re, -a.im}; }

template <class T> T multiply_add(T a, T b, T sum) { return a * b + sum; }
inline float multiply_add(float a, float b, float sum) { return fmaf(a, b, sum); }
inline double multiply_add(double a, double b, double sum) { return fma(a, b, sum); }
template <class T> Complex<T> multiply_add(Complex<T> a, Complex<T> b, Complex<T> sum) {
    return {
        multiply_add(-a.im, b.im, multiply_add(a.re, b.re, sum.re)),
        multiply_add(a.im, b.re, multiply_add(a.re, b.im, sum.im)),
    };
}

// Part by part, as for the real factors and parameters: infinity in one part stays there.
template <class T> Complex<T> operator*(T a, Complex<T> b) { return {a * b.re, a * b.im}; }

template <class T> Complex<T> complex_product(Complex<T> a, Complex<T> b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

// Like a cast in C: integers wrap, and a real type takes the real part.
template <class To, class From> To convert(From value) {
    if constexpr (is_same<From, Half>) return convert<To>(from_half(value.bits));
    else if constexpr (is_same<From, BFloat>) return convert<To>(__uint_as_float(value.bits << 16));
    else if constexpr (is_same<From, Bool>) return convert<To>(int(value.bits != 0));
    else if constexpr (is_complex<To> && is_complex<From>)
        return {decltype(To::re)(value.re), decltype(To::re)(value.im)};
    else if constexpr (is_complex<To>) return {decltype(To::re)(value), 0};
    else if constexpr (is_complex<From>) return convert<To>(value.re);
    else if constexpr (is_same<To, Bool>) return {value != 0};
    else if constexpr (!is_same<To, Half> && !is_same<To, BFloat>) return To(value);
    else if constexpr (!is_real<From>) return convert<To>(double(value));
    else if constexpr (is_same<To, Half>) return {to_half(round_to_odd(value))};
    else return {to_bfloat(round_to_odd(value))};
}

// To an integer type: round half to even, and set `misfit` if the value had to be changed more.
template <class To, class From> To saturate(From value, bool& misfit) {
    constexpr bool is_signed = To(-1) < To(0);
    constexpr To most = ~0ULL >> (64 - 8 * sizeof(To) + is_signed), least = ~most;
    bool below, above;
    if constexpr (is_real<From>) {
        value = value == value ? rint(value) : 0;
        below = value < From(least);
        above = value >= 2 * From(most / 2 + 1);
    } else {
        below = value < From(1) && (long long)value < (long long)least;
        above = value > From(0) && (unsigned long long)value > (unsigned long long)most;
    }
    misfit |= below || above;
    return below ? least : above ? most : To(value);
}
