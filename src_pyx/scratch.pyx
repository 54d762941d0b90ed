"""The one allocator of scratch memory. The GIL is its lock."""

from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc

cdef Scratch spare = None  # kept between calls, so that its pages stay mapped
cdef Py_ssize_t in_use = 0, peak = 0


cdef class Scratch:
    def __cinit__(self, Py_ssize_t capacity):
        self.allocation = PyMem_RawMalloc(capacity + 63)
        if self.allocation == NULL:
            raise MemoryError(f"cannot allocate {capacity} bytes of scratch memory")
        self.data = <char*>((<size_t>self.allocation + 63) & ~<size_t>63)
        self.capacity = capacity

    def __dealloc__(self):
        PyMem_RawFree(self.allocation)


cdef Scratch borrow(Py_ssize_t size):
    global spare, in_use, peak
    cdef Scratch scratch = spare
    spare = None
    if scratch is None or scratch.capacity < size:
        scratch = None
        scratch = Scratch(size)
    scratch.used = size
    in_use += size
    peak = max(peak, in_use)
    return scratch


cdef void give_back(Scratch scratch) noexcept:
    global spare, in_use
    in_use -= scratch.used
    if spare is None or spare.capacity < scratch.capacity:
        spare = scratch


def take_peak():
    """The most scratch bytes in use at once since this was last called."""
    global peak
    highest, peak = peak, in_use
    return highest
