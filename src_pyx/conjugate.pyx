"""Operands that are conjugated as they are read."""

import numpy as np

cimport cython


@cython.final
cdef class Conjugate:
    """What `conj` and `adjoint` return. It refers to the array, so it sees later changes."""

    def __init__(self, array, bint conjugated):
        self.array = array
        self.conjugated = conjugated

    @property
    def shape(self):
        return self.array.shape

    @property
    def ndim(self):
        return self.array.ndim

    @property
    def dtype(self):
        return self.array.dtype

    def __array__(self, dtype=None, copy=None):
        array = np.asarray(self.array)
        if self.conjugated and array.dtype.kind == "c":
            if copy is False:
                raise ValueError("a conjugate cannot become an array without a copy")
            return np.asarray(array.conj(), dtype)
        return np.asarray(array, dtype, copy=copy)

    def __reduce__(self):
        return Conjugate, (self.array, self.conjugated)

    def __repr__(self):
        return f"conj({self.array!r})" if self.conjugated else f"conj(conj({self.array!r}))"
