# The primitives of vector.h. Cython takes a vector for a float, so `a * b + c` is vector code.

cdef extern from "vector.h" nogil:
    ctypedef double real "pb_real"
    ctypedef double vec "pb_vec"
    ctypedef int Mask "pb_mask"
    const int VECTOR_BYTES "PB_BYTES"

    vec splat "pb_splat"(real value)
    vec load_splat "pb_load_splat"(const char* source)
    vec load "pb_load"(const char* source)
    Mask first "pb_first"(int size)
    vec load_first "pb_load_first"(const char* source, Mask mask)
    void store "pb_store"(char* target, vec value, int size)
    vec zip_groups "pb_zip"(vec a, vec b, int size, bint odd)
    vec swap_groups "pb_swap"(vec a, int size)
