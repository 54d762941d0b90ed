// Finds, reads and writes the elements of a kernel's arrays. Every stride is in bytes.
//
// The generated code before this gives `Array<I>`, which describes array number I, and the types:
// `Value` for the arithmetic, `Total` for sums, and `Index` for sizes and offsets.

struct Scalar { double re, im; unsigned long long whole; };

struct Arguments {
    char* data[ARRAYS];
    int* overflowed;
    Scalar alpha, beta;
    double parameters[PARAMETERS];
};

// Axes that are walked as one, the fastest first.
struct Group { Index count, rank, sizes[RANK], strides[RANK][ARRAYS]; };

struct Offsets { Index of[ARRAYS]; };

inline Offsets locate(const Group& group, Index position) {
    Offsets offsets = {};
    Unsigned rest = position;
#pragma unroll
    for (int axis = 0; axis < RANK; axis++) {
        if (axis >= group.rank) break;
        Index index = rest;
        if (axis + 1 < group.rank) {
            rest /= Unsigned(group.sizes[axis]);
            index -= Index(rest) * group.sizes[axis];
        }
#pragma unroll
        for (int i = 0; i < ARRAYS; i++) offsets.of[i] += index * group.strides[axis][i];
    }
    return offsets;
}

inline Index least(Index a, Index b) { return a < b ? a : b; }

template <int N> struct Constant { constexpr operator int() const { return N; } };

template <int FIRST, int STOP, class Body> void for_each(Body body) {
    if constexpr (FIRST < STOP) {
        body(Constant<FIRST>());
        for_each<FIRST + 1, STOP>(body);
    }
}

template <class T, int N> struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack { T lanes[N]; };

// N elements, `stride` apart. Those of a packed array are adjacent and aligned.
template <int I, int N> auto read(const Arguments& given, Index offset, Index stride) {
    using Type = typename Array<I>::Type;
    const char* at = given.data[I] + offset;
    Pack<Type, N> pack;
    if constexpr (Array<I>::packed) pack = *(const Pack<Type, N>*)at;
    else
#pragma unroll
        for (int lane = 0; lane < N; lane++) pack.lanes[lane] = *(const Type*)(at + lane * stride);
    return pack;
}

template <int I, class Type> Value as_value(Type element) {
    return Array<I>::conjugated ? conjugate(convert<Value>(element)) : convert<Value>(element);
}

template <class T> T scaled(const Scalar& factor, T value) {
    if constexpr (is_complex<T>)
        return factor.im == 0 ? factor.re * value : complex_product({factor.re, factor.im}, value);
    else if constexpr (is_real<T>) return factor.re * value;
    else return factor.whole * value;
}

// Integers are summed without a sign, so that they may wrap.
template <class T> auto with_sign(T sum) {
    if constexpr (SIGNED && is_same<T, unsigned>) return int(sum);
    else if constexpr (SIGNED && is_same<T, unsigned long long>) return (long long)sum;
    else return sum;
}

// alpha * value + beta * old, as the array holds it.
template <int I, class T, class Type> Type finish(const Arguments& given, T sum, Type old) {
    using Self = Array<I>;
    auto value = convert<typename Self::Scaled>(with_sign(sum));
    if constexpr (Self::scales) value = scaled(given.alpha, value);
    if constexpr (Self::checked && is_real<decltype(value)>)
        if (fabs(value) >= 0x1p53) *given.overflowed = 1;  // beta could bring it back, rounded
    if constexpr (Self::keeps_real_part) value.im = 0;
    if constexpr (Self::accumulates)
        value = value + scaled(given.beta, convert<typename Self::Scaled>(old));
    if constexpr (Self::saturates) {
        bool misfit = false;
        Type fitted = saturate<Type>(value, misfit);
        if (Self::checked && misfit) *given.overflowed = 1;
        return fitted;
    } else return convert<Type>(value);
}

template <int I, int N, class T>
void write(const Arguments& given, Index offset, Index stride, const T* values) {
    using Type = typename Array<I>::Type;
    char* at = given.data[I] + offset;
    Pack<Type, N> pack = {};
    if constexpr (Array<I>::accumulates) pack = read<I, N>(given, offset, stride);
#pragma unroll
    for (int lane = 0; lane < N; lane++)
        pack.lanes[lane] = finish<I>(given, values[lane], pack.lanes[lane]);
    if constexpr (Array<I>::packed) *(Pack<Type, N>*)at = pack;
    else
#pragma unroll
        for (int lane = 0; lane < N; lane++) *(Type*)(at + lane * stride) = pack.lanes[lane];
}
