# The primitives of vector.h. Cython takes a vector for a float, so `a * b + c` is vector code.

cdef extern from "vector.h" nogil:
    ctypedef double real "pb_real"
    ctypedef double vec "pb_vec"
    ctypedef int Mask "pb_mask"
    ctypedef int Picks "pb_i32s"
    ctypedef long Bits "pb_bits"
    const int VECTOR_BYTES "PB_BYTES"
    const bint IS_WHOLE "PB_WHOLE"
    const int SHRINK "PB_SHRINK"
    const bint RAISES_B "PB_RAISES_B"

    vec load_narrow "pb_load_narrow"(const char* source)
    vec load_narrow_first "pb_load_narrow_first"(const char* source, int lanes)
    vec times "pb_times"(vec a, vec b)
    vec add_product "pb_add_product"(vec total, vec a, vec b)
    vec load_halves "pb_load_halves"(const char* source, bint is_bfloat)
    void store_halves "pb_store_halves"(char* target, vec value, bint is_bfloat)
    real round_to_even "pb_rint"(real value)
    vec splat "pb_splat"(real value)
    vec load_splat "pb_load_splat"(const char* source, int size)
    vec keep "pb_keep"(vec value)
    void settle "pb_settle"(vec value)
    vec load "pb_load"(const char* source)
    void prefetch "pb_prefetch"(const char* address)
    char* advance "pb_advance"(const char* pointer, Py_ssize_t size)
    Mask first "pb_first"(int size)
    vec load_first "pb_load_first"(const char* source, Mask mask)
    void store "pb_store"(char* target, vec value, int size)
    void stream "pb_stream"(char* target, vec value)
    vec zip_groups "pb_zip"(vec a, vec b, int size, bint odd)
    vec blend "pb_blend"(vec a, vec b, int size, int index)
    Picks repeat_picks "pb_repeat_picks"(int vector, int times, int size)
    vec pick "pb_pick"(vec a, Picks picks)
    vec swap_groups "pb_swap"(vec a, int size)

    Bits less "pb_less"(vec a, vec b)
    Bits at_most "pb_at_most"(vec a, vec b)
    Bits equal "pb_equal"(vec a, vec b)
    bint any_lane "pb_any"(Bits test)
    Bits bits_of "pb_bits_of"(vec a)
    Bits shift_left "pb_shift_left"(Bits a, int count)
    vec from_bits "pb_from_bits"(Bits a)
    vec select "pb_select"(Bits test, vec yes, vec no)
    vec larger "pb_larger"(vec a, vec b)
    vec smaller "pb_smaller"(vec a, vec b)
    vec square_root "pb_sqrt"(vec a)


cdef inline vec load_some(const char* source, int size, Mask mask) noexcept nogil:
    """Load a whole vector if `size` is 0. Lanes past `size` may hold anything."""
    if size == 0:
        return load(source)
    if size == 4 or size == 8 or size == 16:
        return load_splat(source, size)
    return load_first(source, mask)
