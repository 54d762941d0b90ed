from .nest cimport Job
from .sweep cimport Sweep
from .sweep_block cimport Block


cdef void add_to_totals(
    const Block* block, const Sweep* sweep, const Job* job, int stream, char* values, char* scratch,
    Py_ssize_t term,
) noexcept nogil
cdef void join_shared_totals(const Sweep* sweep, const Job* job) noexcept nogil
