"""Chooses the instruction set whose kernels run."""

import os
from importlib import import_module
from importlib.util import find_spec

from cpython.pycapsule cimport PyCapsule_GetPointer

from .kernel_set cimport BFLOAT

cdef extern from "vector.h":
    bint pb_cpu_has_avx2()
    bint pb_cpu_has_avx512()
    bint pb_cpu_has_byte_dots()
    bint pb_cpu_has_bfloat_dots()

cdef enum:
    SHORT_RUN_BYTES = 32

cdef tuple WORKING_TYPES = (
    "float", "double", "int32", "int64", "half", "bfloat", "int8",
    "pairs", "signed_quads", "unsigned_quads", "bfloat_pairs", "tiny_pairs",
)
cdef const KernelSet* loaded[2][TINY_PAIRS + 1]  # [for short runs][working type]
cdef str selected


def available():
    """The instruction sets that are built and that this CPU runs, the best last."""
    runs = {
        "emulated64": True,
        "baseline": True,
        "avx2": pb_cpu_has_avx2(),
        "avx512": pb_cpu_has_avx512(),
    }
    return [
        name for name in runs if runs[name] and find_spec(module_name("kernels", name, "float"))
    ]


def current():
    return selected


def select(name):
    """Use this instruction set in plans made from now on."""
    global selected
    names = available()
    if name not in names:
        raise ValueError(f"PHIBLAS_ISA is {name!r}; expected one that this CPU runs: {names}")
    for index in range(TINY_PAIRS + 1):
        loaded[0][index] = loaded[1][index] = load(name, index)
        # Half-empty 64-byte vectors cross cache lines for nothing.
        if loaded[0][0].vector_bytes > SHORT_RUN_BYTES and "avx2" in names and index <= PAIRS:
            loaded[1][index] = load("avx2", index)
    selected = name


cdef str module_name(str family, str name, str real):
    return f"{__package__}.{family}_{name}_{real}"


cdef const KernelSet* load(str name, int index) except? NULL:
    """NULL if the CPU has no instruction for this working type."""
    has_dots = pb_cpu_has_byte_dots() if index < BFLOAT_PAIRS else pb_cpu_has_bfloat_dots()
    if index > PAIRS and not (name == "emulated64" or name == "avx512" and has_dots):
        return NULL
    module = import_module(module_name("kernels", name, WORKING_TYPES[index]))
    return <const KernelSet*>PyCapsule_GetPointer(module.capsule, NULL)


cdef inline int working_type(Format format) noexcept nogil:
    return 2 * (format.kind != b"f") + (format.part_bytes == 8)


cdef const KernelSet* kernels_for(Format working, Py_ssize_t run_bytes) noexcept nogil:
    """The kernels for vectors that run along `run_bytes` of data."""
    return tiles_for(working_type(working), run_bytes)


cdef const KernelSet* tiles_for(int type, Py_ssize_t run_bytes) noexcept nogil:
    return loaded[run_bytes <= SHORT_RUN_BYTES][type]


cdef const KernelSet* widening_kernels(Format narrow, Py_ssize_t run_bytes) noexcept nogil:
    """Tiles in float32 that read b in this format, or NULL if there are none."""
    cdef bint is_half = narrow.part_bytes == 2 and (narrow.kind == b"f" or narrow.kind == BFLOAT)
    if narrow.swapped or not (is_half or narrow.kind == b"i" and narrow.part_bytes == 1):
        return NULL
    return tiles_for(BFLOATS if narrow.kind == BFLOAT else HALVES if is_half else BYTES, run_bytes)


cdef dict formula_kernels(Format working):
    """Addresses of FormulaKernels, by name, derivative and whether the data is complex."""
    family = "pointwise" if working.kind == b"f" else "kernels"
    real = WORKING_TYPES[working_type(working)]
    return import_module(module_name(family, selected, real)).formulas


select(os.environ.get("PHIBLAS_ISA") or available().pop())
