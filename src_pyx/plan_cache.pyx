"""A bounded cache of plans, keyed without making Python objects. The GIL is its lock."""

cimport cython
from libc.stdint cimport uint64_t

cdef enum:
    SET_BITS = 6
    WAYS = 8
    ALL_WORDS = 40000  # in all keys: the plans of long chains are large

cdef list entries = [None] * (WAYS << SET_BITS)
cdef uint64_t hashes[WAYS << SET_BITS]
cdef unsigned int stored = 0
cdef Py_ssize_t words_held = 0


@cython.final
cdef class Entry:
    cdef bytes words
    cdef object request  # the key holds only its hash
    cdef object plan


cdef inline uint64_t hash_of(const Key* key) noexcept:
    cdef uint64_t total = 0
    cdef Py_ssize_t i
    for i in range(key.length):
        total = (total << 11 | total >> 53) ^ <uint64_t>key.words[i]
    return (total ^ total >> 32) * 0x9E3779B97F4A7C15ULL


cdef inline Py_ssize_t first_way(uint64_t hashed) noexcept:
    return (hashed >> (64 - SET_BITS)) * WAYS


cdef inline bint matches(Entry entry, const Key* key, request) except -1:
    cdef const Py_ssize_t* words = <const Py_ssize_t*><const char*>entry.words
    cdef Py_ssize_t differences = 0, i
    if len(entry.words) != key.length * <Py_ssize_t>sizeof(Py_ssize_t):
        return False
    for i in range(key.length):
        differences |= words[i] ^ key.words[i]
    return not differences and (entry.request is request or entry.request == request)


cdef object find_plan(const Key* key, request):
    if key.length > MOST_WORDS:
        return None
    cdef uint64_t hashed = hash_of(key)
    cdef Py_ssize_t way
    cdef Entry entry
    for way in range(first_way(hashed), first_way(hashed) + WAYS):
        if hashes[way] == hashed:
            entry = <Entry>entries[way]
            if entry is not None and matches(entry, key, request):
                return entry.plan
    return None


cdef int store_plan(const Key* key, request, plan) except -1:
    global stored, words_held
    if key.length > MOST_WORDS:
        return 0
    if words_held + key.length > ALL_WORDS:
        clear()
    cdef Entry entry = Entry.__new__(Entry)
    entry.words = (<const char*>key.words)[:key.length * sizeof(Py_ssize_t)]
    entry.request, entry.plan = request, plan
    cdef uint64_t hashed = hash_of(key)
    cdef Py_ssize_t way = first_way(hashed), free
    stored = stored * 1664525 + 1013904223
    way += (stored >> 16) % WAYS  # a full set loses an entry at random
    for free in range(first_way(hashed), first_way(hashed) + WAYS):
        if entries[free] is None:
            way = free
    if entries[way] is not None:
        words_held -= len((<Entry>entries[way]).words) // sizeof(Py_ssize_t)
    words_held += key.length
    hashes[way] = hashed
    entries[way] = entry
    return 0


def clear():
    global words_held
    words_held = 0
    entries[:] = [None] * len(entries)
