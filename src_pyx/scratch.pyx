"""The one allocator of scratch memory. The GIL is its lock."""

from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from posix.mman cimport MAP_ANON, MAP_FAILED, MAP_PRIVATE, PROT_READ, PROT_WRITE, mmap, munmap

from .tuning cimport KEPT_SCRATCH_BYTES

# Kept between calls, so that their pages stay mapped. A call in slices borrows four.
cdef list spares = []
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


cdef bint can_map(size_t size) noexcept:
    """Asked before a library that cannot survive a failed allocation makes one."""
    cdef void* start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0)
    return start != MAP_FAILED and munmap(start, size) == 0


cdef Scratch borrow(Py_ssize_t size):
    global in_use, peak
    cdef Scratch scratch = spares.pop() if spares else None
    if scratch is None or scratch.capacity < size:
        scratch = None
        scratch = Scratch(size)
    scratch.used = size
    in_use += size
    peak = max(peak, in_use)
    return scratch


cdef int give_back(Scratch scratch) except -1:
    global in_use
    in_use -= scratch.used
    if len(spares) < 4 and scratch.capacity <= KEPT_SCRATCH_BYTES:
        spares.append(scratch)
    return 0


def take_peak():
    """The most scratch bytes in use at once since this was last called."""
    global peak
    highest, peak = peak, in_use
    return highest
