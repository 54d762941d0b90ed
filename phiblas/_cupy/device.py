"""Runs launches on CuPy's current device and stream."""

from functools import lru_cache
from typing import Any

import cupy
import numpy as np

from .._program import Array, DType, Shape
from .launches import Gemm

# Products and sums fuse only where a kernel says so, which gives the same bits in every kernel.
_OPTIONS = ("--std=c++17", "--fmad=false", "-default-device")
_OPERATIONS = {"N": 0, "T": 1, "C": 2}
# cudaDataType, and cublasComputeType_t without TF32.
_DATA_TYPES = {"f4": 0, "f8": 1, "f2": 2, "i1": 3, "c8": 4, "c16": 5, "i4": 10, "V2": 14}
_COMPUTE_TYPES = {"f": 68, "F": 68, "d": 70, "D": 70, "i": 72}
_FULL_PRECISION_SUMS = 16  # CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION


def compile_kernel(source: str, architecture: str) -> Any:
    """Unlike a RawKernel, this keeps subnormal numbers. It needs no GPU."""
    nvrtc = cupy.cuda.nvrtc
    program = nvrtc.createProgram(source, "phiblas.cu", [], [])
    try:
        nvrtc.compileProgram(program, (*_OPTIONS, f"-arch=sm_{architecture}"))
        return nvrtc.getCUBIN(program)
    except nvrtc.NVRTCError as error:
        raise RuntimeError(f"a kernel did not compile: {nvrtc.getProgramLog(program)}") from error
    finally:
        nvrtc.destroyProgram(program)


@lru_cache(maxsize=1024)
def _load(source: str, device: int) -> Any:
    code = compile_kernel(source, cupy.cuda.Device(device).compute_capability)
    module = cupy.cuda.Module()
    cupy.cuda.runtime.free(0)  # a new thread has no context until the runtime is called
    module.load(code)
    return module.get_function("run")


@lru_cache(maxsize=256)
def _struct_of(size: int) -> DType:
    return np.dtype([("words", np.uint32, (size // 4,))])


def _by_value(data: bytes) -> Any:
    return np.frombuffer(data, _struct_of(len(data)))


_constant = lru_cache(maxsize=1024)(_by_value)


class CudaDevice:
    def allocate(self, shape: Shape, dtype: DType) -> Array:
        return cupy.ndarray(shape, dtype)

    def address(self, array: Array) -> int:
        pointer: int = array.data.ptr
        return pointer

    def launch(
        self, source: str, grid: tuple[int, int], threads: int, geometry: bytes, arguments: bytes
    ) -> None:
        kernel = _load(source, cupy.cuda.runtime.getDevice())
        kernel(grid, (threads,), (_constant(geometry), _by_value(arguments)))

    def gemm(self, gemm: Gemm, a: int, b: int, c: int, alpha: complex, beta: complex) -> None:
        cublas, handle = cupy.cuda.cublas, cupy.cuda.device.get_cublas_handle()
        factors = np.array([alpha, beta], gemm.dtype)
        alpha_at = factors.ctypes.data
        left, right, out = (
            (at, _DATA_TYPES[matrix.dtype.str[1:]], matrix.leading, matrix.batch_stride)
            for at, matrix in ((a, gemm.a), (b, gemm.b), (c, gemm.c))
        )
        mode = cublas.getMathMode(handle)
        cublas.setMathMode(handle, _FULL_PRECISION_SUMS)
        try:
            cublas.gemmStridedBatchedEx(
                handle,
                _OPERATIONS[gemm.a.operation],
                _OPERATIONS[gemm.b.operation],
                *gemm[:3],
                alpha_at,
                *left,
                *right,
                alpha_at + factors.itemsize,
                *out,
                gemm.batch,
                _COMPUTE_TYPES[gemm.dtype.char],
                cublas.CUBLAS_GEMM_DEFAULT,
            )
        finally:
            cublas.setMathMode(handle, mode)
