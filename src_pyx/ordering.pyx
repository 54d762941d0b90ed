"""The dynamic programme of a matrix chain. Costs are doubles, so they cannot overflow."""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals


def cheapest_splits(const double[::1] sides, const double[:, ::1] batches):
    """At [i, j], the last operand of the left part of the product of operands i to j.

    `batches[i, j]` is the number of matrices in that product.
    """
    cdef Py_ssize_t count = batches.shape[0], first, last, split
    chosen = np.zeros((count, count), np.intp)
    cdef Py_ssize_t[:, ::1] splits = chosen
    # Each cost stands at [first, last] and at [last, first], so that both are read along rows.
    cdef double[:, ::1] costs = np.zeros((count, count))
    cdef double outer, cost, best
    for first in range(count - 2, -1, -1):
        PyErr_CheckSignals()
        for last in range(first + 1, count):
            outer = batches[first, last] * sides[first] * sides[last + 1]
            best = -1
            for split in range(last - 1, first - 1, -1):
                cost = costs[first, split] + costs[last, split + 1] + outer * sides[split + 1]
                if cost < best or best < 0:
                    best, splits[first, last] = cost, split
            costs[first, last] = costs[last, first] = best
    return chosen
