/* Vector primitives and CPU detection: all the C in phiblas.
 *
 * A kernel module is compiled with PB_REAL (float, double, uint32_t or uint64_t) and PB_BYTES
 * (16, 32 or 64). With PB_HALF, PB_BFLOAT or PB_INT8, the second factor has that type in memory,
 * and is widened as it is loaded. Other names put several terms in each lane: see pb_add_product.
 * Sizes are in bytes, and no pointer needs any alignment. */
#ifndef PHIBLAS_VECTOR_H
#define PHIBLAS_VECTOR_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define PB_INLINE static inline __attribute__((always_inline))

#ifdef __x86_64__
#define pb_cpu_supports(feature) __builtin_cpu_supports(feature)
#define pb_cpu_is(vendor) __builtin_cpu_is(vendor)
#define pb_finish_streaming() __builtin_ia32_sfence()
#else
#define pb_cpu_supports(feature) 0
#define pb_cpu_is(vendor) 0
#define pb_finish_streaming()
#endif
#define pb_cpu_has_avx2() (pb_cpu_supports("avx2") && pb_cpu_supports("fma"))
#define pb_cpu_has_avx512()                                                                   \
    (pb_cpu_supports("avx512f") && pb_cpu_supports("avx512vl") && pb_cpu_supports("avx512bw") \
     && pb_cpu_supports("avx512dq"))
#define pb_cpu_has_byte_dots() pb_cpu_supports("avx512vnni")
/* Only AMD's are known to beat widening. */
#define pb_cpu_has_bfloat_dots() (pb_cpu_supports("avx512bf16") && pb_cpu_is("amd"))

#ifdef _OPENMP
#include <omp.h>
#define PB_OPENMP 1
#define pb_openmp_threads() omp_get_max_threads()
#else
#define PB_OPENMP 0
#define pb_openmp_threads() 1
#endif

#ifdef __linux__
#include <sched.h>
#define pb_current_cpu() sched_getcpu()
#define pb_get_allowed_cpus(bits, bytes) sched_getaffinity(0, bytes, (cpu_set_t *)(bits))
#define pb_set_allowed_cpus(bits, bytes) sched_setaffinity(0, bytes, (cpu_set_t *)(bits))
#else
#define pb_current_cpu() (-1)
#define pb_get_allowed_cpus(bits, bytes) (-1)
#define pb_set_allowed_cpus(bits, bytes) (-1)
#endif

#ifdef PB_REAL
#if PB_BYTES == 64 && defined(__AVX512F__)
#define PB_AVX512
#define PB_X86(name) _mm512_##name
#include <immintrin.h>
#elif PB_BYTES == 32 && defined(__AVX2__)
#define PB_AVX2
#define PB_X86(name) _mm256_##name
#include <immintrin.h>
#elif PB_BYTES == 16 && defined(__SSE2__)
#define PB_X86(name) _mm_##name
#include <emmintrin.h>
#endif

typedef PB_REAL pb_real;
typedef pb_real pb_vec __attribute__((vector_size(PB_BYTES)));
typedef float pb_f32s __attribute__((vector_size(PB_BYTES)));
typedef double pb_f64s __attribute__((vector_size(PB_BYTES)));
typedef int32_t pb_i32s __attribute__((vector_size(PB_BYTES)));
typedef int64_t pb_i64s __attribute__((vector_size(PB_BYTES)));

#define PB_COUNT_2 0, 1
#define PB_COUNT_4 PB_COUNT_2, 2, 3
#define PB_COUNT_8 PB_COUNT_4, 4, 5, 6, 7
#define PB_COUNT_16 PB_COUNT_8, 8, 9, 10, 11, 12, 13, 14, 15
#if PB_BYTES == 16
#define PB_LANES_32 ((pb_i32s){PB_COUNT_4})
#define PB_LANES_64 ((pb_i64s){PB_COUNT_2})
#elif PB_BYTES == 32
#define PB_LANES_32 ((pb_i32s){PB_COUNT_8})
#define PB_LANES_64 ((pb_i64s){PB_COUNT_4})
#else
#define PB_LANES_32 ((pb_i32s){PB_COUNT_16})
#define PB_LANES_64 ((pb_i64s){PB_COUNT_8})
#endif

PB_INLINE pb_vec pb_splat(pb_real value) { return value - (pb_vec){0}; }

#define PB_WHOLE ((pb_real)0.5 == 0)
#define pb_rint(value) (sizeof(pb_real) == 4 ? __builtin_rintf(value) : __builtin_rint(value))

/* Signed bytes meet only unsigned ones, so b's are raised by 128; the tile takes that off again. */
#ifdef PB_SIGNED_QUADS
#define PB_RAISES_B 1
#else
#define PB_RAISES_B 0
#endif

/* sum + a * b. A lane of a and b may hold two int16 (PB_PAIRS), four bytes (_QUADS, named for a's),
 * or two bfloat16. PB_BFLOAT_PAIRS takes subnormal numbers for zero, and PB_TINY_PAIRS does not. */
PB_INLINE pb_vec pb_add_product(pb_vec sum, pb_vec a, pb_vec b) {
#if defined(PB_PAIRS) && defined(PB_X86)
    typedef long long words __attribute__((vector_size(PB_BYTES)));
    sum += (pb_vec)PB_X86(madd_epi16)((words)a, (words)b);
#elif defined(PB_PAIRS)
    sum += (pb_vec)(((pb_i32s)(a << 16) >> 16) * ((pb_i32s)(b << 16) >> 16));
    sum += (pb_vec)(((pb_i32s)a >> 16) * ((pb_i32s)b >> 16));
#elif defined(PB_SIGNED_QUADS) || defined(PB_UNSIGNED_QUADS)
    pb_vec with_sign = PB_RAISES_B ? a : b, without = PB_RAISES_B ? b ^ 0x80808080 : a;
#ifdef PB_AVX512 /* GCC copies the sum around the intrinsic */
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(without), "v"(with_sign));
#else
    for (int shift = 0; shift < 32; shift += 8)
        sum += (without << shift >> 24) * (pb_vec)((pb_i32s)(with_sign << shift) >> 24);
#endif
#elif defined(PB_BFLOAT_PAIRS) && defined(PB_AVX512)
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#elif defined(PB_BFLOAT_PAIRS) || defined(PB_TINY_PAIRS)
    typedef uint32_t words __attribute__((vector_size(PB_BYTES)));
    sum += (pb_vec)((words)a & 0xffff0000) * (pb_vec)((words)b & 0xffff0000);
    sum += (pb_vec)((words)a << 16) * (pb_vec)((words)b << 16);
#else
    sum += a * b;
#endif
    return sum;
}

/* Adding to -0 changes nothing, so the compiler leaves it out. */
#define pb_times(a, b) pb_add_product(-(pb_vec){0}, a, b)

/* Keeps the compiler from loading a vector again for each use. */
PB_INLINE pb_vec pb_keep(pb_vec value) {
#if defined(PB_AVX2) || defined(PB_AVX512)
    __asm__("" : "+v"(value));
#endif
    return value;
}

/* Has a value computed here. The compiler would put off an unrolled loop's sums, and spill. */
PB_INLINE void pb_settle(pb_vec value) {
#if defined(PB_AVX2) || defined(PB_AVX512)
    __asm__ volatile("" : : "v"(value));
#endif
}

/* Hides where a pointer came from, or the compiler keeps an offset for each row and spills them. */
PB_INLINE char *pb_advance(const char *pointer, ptrdiff_t bytes) {
    pointer += bytes;
    __asm__("" : "+r"(pointer));
    return (char *)pointer;
}

/* Fills a vector with copies of the `bytes` at `from`: 4, 8 or 16, a constant. */
PB_INLINE pb_vec pb_load_splat(const char *from, int bytes) {
    float single;
    double pair;
    if (bytes == 4) return memcpy(&single, from, 4), (pb_vec)(single - (pb_f32s){0});
    if (bytes == 8) return memcpy(&pair, from, 8), (pb_vec)(pair - (pb_f64s){0});
#if defined(PB_AVX512)
    return (pb_vec)_mm512_broadcast_f32x4(_mm_loadu_ps((const float *)from));
#elif defined(PB_AVX2)
    return (pb_vec)_mm256_broadcast_pd((const __m128d *)from);
#else
    pb_vec copies;
    for (int at = 0; at < PB_BYTES; at += 16) memcpy((char *)&copies + at, from, 16);
    return copies;
#endif
}

PB_INLINE pb_vec pb_load(const char *from) {
    pb_vec value;
    memcpy(&value, from, sizeof value);
    return value;
}

/* Asks for a line in L2. The address need not be valid. */
#define pb_prefetch(address) __builtin_prefetch(address, 0, 2)

/* Stores the first `bytes` of a vector, a constant power of two. */
PB_INLINE void pb_store(char *to, pb_vec value, int bytes) {
#define PB_STORE_AS(type, ...)               \
    if (bytes == sizeof(type)) {             \
        type piece = __VA_ARGS__;            \
        memcpy(to, &piece, sizeof piece);    \
        return;                              \
    }
    typedef double two __attribute__((vector_size(16)));
    pb_f64s lanes = (pb_f64s)value;
    PB_STORE_AS(pb_vec, value)
    PB_STORE_AS(float, ((pb_f32s)value)[0])
    PB_STORE_AS(double, lanes[0])
    PB_STORE_AS(two, {lanes[0], lanes[1]})
#if PB_BYTES == 64
    typedef double four __attribute__((vector_size(32)));
    PB_STORE_AS(four, {lanes[0], lanes[1], lanes[2], lanes[3]})
#endif
}

/* Stores past the caches, at a multiple of PB_BYTES. Other threads see it after pb_finish_streaming. */
#ifdef PB_X86
#define pb_stream(to, value) PB_X86(stream_ps)((float *)(to), (pb_f32s)(value))
#else
#define pb_stream(to, value) pb_store(to, value, PB_BYTES)
#endif

/* pb_load_first reads the first bytes of a vector, and no others; the rest is zero. */
#if defined(PB_AVX512)
typedef __mmask16 pb_mask;
PB_INLINE pb_mask pb_first(int bytes) { return (pb_mask)((1u << (bytes / 4)) - 1); }
PB_INLINE pb_vec pb_load_first(const char *from, pb_mask mask) {
    return (pb_vec)_mm512_maskz_loadu_ps(mask, from);
}
#elif defined(PB_AVX2)
typedef pb_i32s pb_mask;
PB_INLINE pb_mask pb_first(int bytes) { return PB_LANES_32 * 4 < bytes; }
PB_INLINE pb_vec pb_load_first(const char *from, pb_mask mask) {
    return (pb_vec)_mm256_maskload_ps((const float *)from, (__m256i)mask);
}
#else
typedef int pb_mask;
PB_INLINE pb_mask pb_first(int bytes) { return bytes / (int)sizeof(pb_real); }
PB_INLINE pb_vec pb_load_first(const char *from, pb_mask lanes) {
    pb_vec value = {0};
    for (int lane = 0; lane < PB_BYTES / (int)sizeof(pb_real); lane++)
        if (lane == 0 || lane < lanes)
            value[lane] = pb_load_splat(from + lane * sizeof(pb_real), sizeof(pb_real))[0];
    return value;
}
#endif

#ifdef __clang__
#define PB_SHUFFLE(a, b, picks) ({                                                  \
    __auto_type pick = (picks); __auto_type picked = (a);                           \
    enum { lanes = sizeof pick / sizeof pick[0] };                                  \
    _Pragma("unroll") for (int lane = 0; lane < lanes; lane++)                      \
        picked[lane] = pick[lane] < lanes ? (a)[pick[lane]] : (b)[pick[lane] - lanes]; \
    picked; })
#else
#define PB_SHUFFLE __builtin_shuffle
#endif

/* Lane numbers for pb_zip, with `span` lanes in a group and `all` in a vector. */
#define PB_ZIP_PICKS(lanes, span, all, odd) \
    ((lanes & ~(span)) + (odd) * (span) + (lanes & (span)) * ((all) / (span)))

/* In groups of `bytes`, a constant: (a0 b0 a2 b2 ...), or with `odd` (a1 b1 a3 b3 ...). */
PB_INLINE pb_vec pb_zip(pb_vec a, pb_vec b, int bytes, int odd) {
    if (bytes == 4)
        return (pb_vec)PB_SHUFFLE((pb_f32s)a, (pb_f32s)b, PB_ZIP_PICKS(PB_LANES_32, 1, PB_BYTES / 4, odd));
    return (pb_vec)PB_SHUFFLE((pb_f64s)a, (pb_f64s)b, PB_ZIP_PICKS(PB_LANES_64, bytes / 8, PB_BYTES / 8, odd));
}

/* In groups of `bytes`, a constant: (a1 a0 a3 a2 ...). */
PB_INLINE pb_vec pb_swap(pb_vec a, int bytes) {
    if (bytes == 4) return (pb_vec)PB_SHUFFLE((pb_f32s)a, (pb_f32s)a, PB_LANES_32 ^ 1);
    return (pb_vec)PB_SHUFFLE((pb_f64s)a, (pb_f64s)a, PB_LANES_64 ^ (bytes / 8));
}

/* `a`, with its group number `index` taken from `b`. Both numbers are constants. */
PB_INLINE pb_vec pb_blend(pb_vec a, pb_vec b, int bytes, int index) {
#ifdef PB_AVX2
    /* GCC would choose a shuffle across the halves, which slows a product by a fifth. */
    if (bytes == 16 && index == 1) return (pb_vec)_mm256_blend_pd((__m256d)a, (__m256d)b, 12);
#endif
    pb_i32s picks = PB_LANES_32 + ((PB_LANES_32 / (bytes / 4) == index) & PB_BYTES / 4);
    return (pb_vec)PB_SHUFFLE((pb_f32s)a, (pb_f32s)b, picks);
}

/* Number `vector` of the vectors that hold each element of `bytes` in turn, `times` times. */
PB_INLINE pb_i32s pb_repeat_picks(int vector, int times, int bytes) {
    pb_i32s places = PB_LANES_32 + vector * (PB_BYTES / 4);
    pb_f32s elements = __builtin_convertvector(places / (bytes / 4), pb_f32s) / (float)times;
    return __builtin_convertvector(elements, pb_i32s) * (bytes / 4) + places % (bytes / 4);
}
PB_INLINE pb_vec pb_pick(pb_vec a, pb_i32s picks) {
#ifdef PB_AVX2
    return (pb_vec)_mm256_permutevar8x32_ps((pb_f32s)a, (__m256i)picks);
#else
    return (pb_vec)PB_SHUFFLE((pb_f32s)a, (pb_f32s)a, picks);
#endif
}

/* A comparison gives all ones or all zeros in each lane. */
typedef __typeof__((pb_vec){0} < (pb_vec){0}) pb_bits;
#define pb_less(a, b) ((a) < (b))
#define pb_at_most(a, b) ((a) <= (b))
#define pb_equal(a, b) ((a) == (b))
#define pb_bits_of(a) ((pb_bits)(a))
#define pb_shift_left(a, count) ((a) << (count))
#define pb_from_bits(a) ((pb_vec)(a))

PB_INLINE pb_vec pb_select(pb_bits test, pb_vec yes, pb_vec no) {
    return (pb_vec)((test & (pb_bits)yes) | (~test & (pb_bits)no));
}

PB_INLINE int pb_any(pb_bits test) {
#if defined(PB_AVX512)
    return _mm512_movepi32_mask((__m512i)test) != 0;
#elif defined(PB_X86)
    return PB_X86(movemask_ps)((pb_f32s)test) != 0;
#else
    pb_i32s none = {0};
    return memcmp(&test, &none, sizeof test) != 0;
#endif
}

/* A vector of float32, from and to half as many bytes of float16, or of bfloat16. */
#if defined(PB_AVX2) || defined(PB_AVX512)
typedef long long pb_halves __attribute__((vector_size(PB_BYTES / 2)));
#define PB_WIDEN(halves) PB_X86(cvtph_ps)(halves)
#define PB_NARROW(singles) PB_X86(cvtps_ph)(singles, _MM_FROUND_TO_NEAREST_INT)
#define PB_EXTEND(halves) ((pb_i32s)PB_X86(cvtepu16_epi32)(halves))
#ifdef PB_AVX512
#define PB_PACK(lanes) _mm512_cvtepi32_epi16((__m512i)(lanes))
#else
#define PB_PACK(lanes) \
    _mm_packus_epi32(_mm256_castsi256_si128((__m256i)(lanes)), _mm256_extracti128_si256((__m256i)(lanes), 1))
#endif
#else
#define PB_EXTEND(halves) __builtin_convertvector(halves, pb_i32s)
#define PB_PACK(lanes) __builtin_convertvector(lanes, pb_halves)
typedef uint16_t pb_halves __attribute__((vector_size(PB_BYTES / 2)));
PB_INLINE pb_i32s PB_WIDEN(pb_halves halves) {
    pb_i32s bits = PB_EXTEND(halves), size = bits & 0x7fff;
    pb_i32s scaled = (pb_i32s)((pb_f32s)(size << 13) * 0x1p112f);
    return scaled | ((size >= 0x7c00) & 0x7f800000) | ((bits != size) & INT32_MIN);
}
PB_INLINE pb_halves PB_NARROW(pb_f32s singles) {
    pb_i32s size = (pb_i32s)singles & INT32_MAX, tiny = size < 113 << 23, huge = size >= 143 << 23;
    pb_i32s normal = (size - (112 << 23) + 0xfff + (size >> 13 & 1)) >> 13;
    pb_i32s subnormal = (pb_i32s)((pb_f32s)size + 0.5f) - (126 << 23); /* the sum rounds it */
    pb_i32s special = 0x7c00 | ((size > 0x7f800000) & 0x200);
    pb_i32s bits = (tiny & subnormal) | (huge & special) | (~(tiny | huge) & normal);
    return PB_PACK(bits | ((pb_i32s)singles >> 16 & 0x8000));
}
#endif

PB_INLINE pb_vec pb_load_halves(const char *from, int is_bfloat) {
    pb_halves halves;
    memcpy(&halves, from, sizeof halves);
    return is_bfloat ? (pb_vec)(PB_EXTEND(halves) << 16) : (pb_vec)PB_WIDEN(halves);
}

PB_INLINE void pb_store_halves(char *to, pb_vec value, int is_bfloat) {
    typedef uint32_t words __attribute__((vector_size(PB_BYTES)));
    words bits = (words)value, is_number = (words)((pb_f32s)value == (pb_f32s)value);
    words rounded = (((bits + 0x7fff + (bits >> 16 & 1)) & is_number) | ~is_number) >> 16;
    pb_halves halves = is_bfloat ? PB_PACK(rounded) : PB_NARROW((pb_f32s)value);
    memcpy(to, &halves, sizeof halves);
}

/* pb_load_narrow reads PB_BYTES / PB_SHRINK bytes, and pb_load_narrow_first some lanes' worth. */
#if defined(PB_HALF) || defined(PB_BFLOAT)
typedef uint16_t pb_narrow;
#elif defined(PB_INT8)
typedef int8_t pb_narrow;
#else
typedef pb_real pb_narrow;
#endif
#define PB_SHRINK ((int)(sizeof(pb_real) / sizeof(pb_narrow)))
typedef pb_narrow pb_narrows __attribute__((vector_size(PB_BYTES / PB_SHRINK)));

PB_INLINE pb_vec pb_widen(pb_narrows narrow) {
#if defined(PB_HALF)
    return pb_load_halves((const char *)&narrow, 0);
#elif defined(PB_BFLOAT)
    return pb_load_halves((const char *)&narrow, 1);
#elif defined(PB_INT8) && defined(PB_AVX512)
    return _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32((__m128i)narrow));
#elif defined(PB_INT8) && defined(PB_AVX2)
    return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32((__m128i){(long long)narrow, 0}));
#else
    return __builtin_convertvector(narrow, pb_vec);
#endif
}

PB_INLINE pb_vec pb_load_narrow(const char *from) {
    pb_narrows narrow;
    memcpy(&narrow, from, sizeof narrow);
    return pb_widen(narrow);
}

PB_INLINE pb_vec pb_load_narrow_first(const char *from, int lanes) {
    pb_narrows narrow = {0};
    for (int lane = 0; lane < PB_BYTES / (int)sizeof(pb_real); lane++) {
        pb_narrow one;
        if (lane < lanes) memcpy(&one, from + lane * sizeof one, sizeof one), narrow[lane] = one;
    }
    return pb_widen(narrow);
}

/* pb_larger and pb_smaller give b if either is NaN. */
#ifdef PB_X86
#define PB_BINARY(name, a, b)                                                  \
    (sizeof(pb_real) == 4 ? (pb_vec)PB_X86(name##_ps)((pb_f32s)a, (pb_f32s)b) \
                          : (pb_vec)PB_X86(name##_pd)((pb_f64s)a, (pb_f64s)b))
PB_INLINE pb_vec pb_larger(pb_vec a, pb_vec b) { return PB_BINARY(max, a, b); }
PB_INLINE pb_vec pb_smaller(pb_vec a, pb_vec b) { return PB_BINARY(min, a, b); }
PB_INLINE pb_vec pb_sqrt(pb_vec a) {
    return sizeof(pb_real) == 4 ? (pb_vec)PB_X86(sqrt_ps)((pb_f32s)a)
                                : (pb_vec)PB_X86(sqrt_pd)((pb_f64s)a);
}
#else
PB_INLINE pb_vec pb_larger(pb_vec a, pb_vec b) { return pb_select(a > b, a, b); }
PB_INLINE pb_vec pb_smaller(pb_vec a, pb_vec b) { return pb_select(a < b, a, b); }
PB_INLINE pb_vec pb_sqrt(pb_vec a) {
    for (int lane = 0; lane < PB_BYTES / (int)sizeof(pb_real); lane++)
        a[lane] = __builtin_sqrt(a[lane]);
    return a;
}
#endif
#endif /* PB_REAL */
#endif
