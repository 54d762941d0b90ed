cdef enum:
    MOST_WORDS = 6144


# All that a plan depends on. A key that outgrows its words is not cached.
cdef struct Key:
    Py_ssize_t length
    Py_ssize_t words[MOST_WORDS]


cdef inline void add_word(Key* key, Py_ssize_t word) noexcept:
    if key.length < MOST_WORDS:
        key.words[key.length] = word
    key.length += 1


cdef object find_plan(const Key* key, request)
cdef int store_plan(const Key* key, request, plan) except -1
