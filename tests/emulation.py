"""A stand-in for a GPU: NumPy does cuBLAS's part, and the CUDA kernels are built for the CPU."""

import ctypes
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from phiblas._arrays import array_at

# A block's threads are coroutines, and __syncthreads passes on to the next one.
BEFORE = """
#include <math.h>
#include <ucontext.h>
#define __global__
#define __shared__ static
#define __launch_bounds__(...)
#define select select_value
static struct { unsigned x, y; } threadIdx, blockIdx;
static ucontext_t scheduler, fibers[256];
static void __syncthreads() { swapcontext(fibers + threadIdx.x, &scheduler); }
static float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
static unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
static float from_half(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
static unsigned short to_half(float x) { return __builtin_bit_cast(unsigned short, _Float16(x)); }
static float __double2float_rz(double x) { return fabs(float(x)) > fabs(x) ? nextafterf(x, 0) : x; }
"""
AFTER = """
static Geometry geometry;
static Arguments arguments;
static unsigned finished;
static void fiber() { run(geometry, arguments); finished++; }

extern "C" int launch(int across, int down, int threads, char* g, int g_size, char* a, int size) {
    static char stacks[256][1 << 16];
    if (g_size != sizeof geometry || size != sizeof arguments || threads > 256) return 1;
    __builtin_memcpy(&geometry, g, g_size);
    __builtin_memcpy(&arguments, a, size);
    for (unsigned i = 0; i < threads; i++) getcontext(fibers + i);
    for (blockIdx.y = 0; blockIdx.y < down; blockIdx.y++)
        for (blockIdx.x = 0; blockIdx.x < across; blockIdx.x++) {
            for (unsigned i = 0; i < threads; i++) {
                fibers[i].uc_stack = {stacks[i], 0, sizeof stacks[i]};
                fibers[i].uc_link = &scheduler;
                makecontext(fibers + i, fiber, 0);
            }
            for (finished = 0; !finished;)
                for (threadIdx.x = 0; threadIdx.x < threads; threadIdx.x++)
                    swapcontext(&scheduler, fibers + threadIdx.x);
            if (finished != threads) return 2;  // they did not all meet at a barrier
        }
    return 0;
}
"""
# A misaligned vector traps, as it would on a GPU.
COMPILE = (
    "g++ -std=c++17 -Og -w -shared -fPIC -fwrapv -fno-strict-aliasing -ffp-contract=off "
    "-fno-gnu-unique -fsanitize=alignment -fsanitize-undefined-trap-on-error -x c++ - -o"
)


@cache
def _build_folder():
    return tempfile.TemporaryDirectory()


@cache
def _built(source):
    path = Path(_build_folder().name, f"{_built.cache_info().misses}.so")
    subprocess.run([*COMPILE.split(), path], input=BEFORE + source + AFTER, text=True, check=True)
    return ctypes.CDLL(path).launch


def _matrices(address, matrix, rows, columns, batch):
    """The array that cuBLAS would see, after the checks that it would make."""
    stored = (rows, columns) if matrix.operation == "N" else (columns, rows)
    assert stored[0] <= matrix.leading < 2**31 and address % matrix.dtype.itemsize == 0
    assert matrix.dtype != np.int8 or address % 4 == matrix.leading % 4 == 0
    size = matrix.dtype.itemsize
    strides = (matrix.batch_stride * size, size, matrix.leading * size)
    array = array_at(address, matrix.dtype, (batch, *stored), strides)
    if matrix.operation == "N":
        return array
    return array.conj().mT if matrix.operation == "C" else array.mT


class HostDevice:
    def allocate(self, shape, dtype):
        array = np.empty(shape, dtype)
        array.reshape(-1).view(np.uint8).fill(255)  # what is never written shows
        return array

    def address(self, array):
        return array.ctypes.data

    def launch(self, source, grid, threads, geometry, arguments):
        assert 0 < grid[0] < 2**31 and 0 < grid[1] < 2**16
        kernel = _built(source)
        assert kernel(*grid, threads, geometry, len(geometry), arguments, len(arguments)) == 0

    def gemm(self, gemm, a, b, c, alpha, beta):
        assert max(gemm[:4]) < 2**31 and alpha != 0 and gemm.c.operation == "N"
        left = _matrices(a, gemm.a, gemm.m, gemm.k, gemm.batch).astype(gemm.dtype)
        right = _matrices(b, gemm.b, gemm.k, gemm.n, gemm.batch).astype(gemm.dtype)
        out = _matrices(c, gemm.c, gemm.m, gemm.n, gemm.batch)
        alpha, beta = np.array([alpha, beta], gemm.dtype)
        with np.errstate(all="ignore"):
            out[...] = alpha * (left @ right) + (beta * out.astype(gemm.dtype) if beta else 0)
