"""Builds src_pyx/ as the package phiblas._native, with kernels for each instruction set."""

import json
import multiprocessing
import os
import platform
import runpy
import shutil
import sys
from pathlib import Path
from sysconfig import get_config_var
from typing import NamedTuple

import numpy
from Cython import Tempita
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SOURCES = Path("src_pyx")
# Cython names a module after its folder, so the sources are laid out as a package first.
STAGE = Path("build/cython")
PACKAGE = STAGE / "phiblas" / "_native"

# These make GCC unroll the tiles and interleave the formulas. Clang needs no telling.
USES_GCC = sys.platform != "darwin" and "clang" not in os.environ.get("CC", get_config_var("CC"))
UNROLL = [
    "--param=max-completely-peeled-insns=4000",
    "--param=max-completely-peel-times=32",
    "--param=max-peel-branches=200",
] * USES_GCC
INTERLEAVE = ["-fschedule-insns", "-fsched-pressure"] * USES_GCC
SANITIZE = ["-O1", "-g1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"] * (
    os.environ.get("PHIBLAS_SANITIZE") == "1"
)


class InstructionSet(NamedTuple):
    name: str
    vector_bytes: int
    registers: int
    flags: list[str]


class WorkingType(NamedTuple):
    name: str
    c_type: str
    real_bytes: int
    is_whole: bool = False
    widens: bool = False  # it reads the second factor in the narrow type that it is named for
    groups: bool = False  # each lane of a factor holds several terms
    least_bytes: int = 0  # of the vectors that it is built for

    @property
    def only_tiles(self) -> bool:
        return self.widens or self.groups


WORKING_TYPES = [
    WorkingType("float", "float", 4),
    WorkingType("double", "double", 8),
    WorkingType("int32", "uint32_t", 4, is_whole=True),
    WorkingType("int64", "uint64_t", 8, is_whole=True),
    *(WorkingType(name, "float", 4, widens=True) for name in ("half", "bfloat", "int8")),
    WorkingType("pairs", "uint32_t", 4, is_whole=True, groups=True),
    WorkingType("signed_quads", "uint32_t", 4, is_whole=True, groups=True, least_bytes=64),
    WorkingType("unsigned_quads", "uint32_t", 4, is_whole=True, groups=True, least_bytes=64),
    WorkingType("bfloat_pairs", "float", 4, groups=True, least_bytes=64),
    WorkingType("tiny_pairs", "float", 4, groups=True, least_bytes=64),
]


def instruction_sets() -> list[InstructionSet]:
    if platform.machine() == "x86_64":
        avx2 = ["-mavx2", "-mfma", "-mf16c"]
        avx512 = [*avx2, "-mavx512f", "-mavx512vl", "-mavx512bw", "-mavx512dq"]
        sets = [
            InstructionSet("baseline", 16, 15, []),  # without FMA, products take a register
            InstructionSet("avx2", 32, 16, avx2),
            InstructionSet("avx512", 64, 32, avx512),
        ]
    else:
        sets = [InstructionSet("baseline", 16, 32, [])]
    wanted = os.environ.get("PHIBLAS_BUILD_ISAS", "").split() or [isa.name for isa in sets]
    sets.append(InstructionSet("emulated64", 64, 32, ["-O1", "-Wno-psabi"]))
    by_name = {isa.name: isa for isa in sets}
    if unknown := set(wanted) - by_name.keys():
        sys.exit(f"PHIBLAS_BUILD_ISAS names {sorted(unknown)}; expected some of {list(by_name)}")
    return [by_name[name] for name in wanted]


def written(name: str, text: str) -> Path:
    """Its time changes only with its text, so that no more is rebuilt than must be."""
    path = PACKAGE / name
    if not path.exists() or path.read_text() != text:
        path.write_text(text)
    return path


def native_module(name: str, compile_flags: list[str], link_flags: list[str]) -> Extension:
    # Python's own flags would spend a register on a frame pointer.
    flags = ["-O3", "-g0", "-fomit-frame-pointer", *compile_flags, *SANITIZE]
    return Extension(
        f"phiblas._native.{name}",
        [str(PACKAGE / f"{name}.pyx")],
        include_dirs=[str(SOURCES), numpy.get_include()],
        depends=[str(SOURCES / "vector.h"), str(written(f"{name}.flags", " ".join(flags)))],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
        extra_compile_args=flags,
        extra_link_args=link_flags + SANITIZE,
    )


def engine_module(name: str) -> Extension:
    # On macOS a second OpenMP runtime beside PyTorch's crashes the process.
    use_openmp = os.environ.get("PHIBLAS_OPENMP", "0" if sys.platform == "darwin" else "1") == "1"
    openmp = ["-fopenmp"] if use_openmp else []
    return native_module(name, openmp, openmp)


def kernel_module(template: Path, isa: InstructionSet, real: WorkingType) -> Extension:
    name = f"{template.name.partition('.')[0]}_{isa.name}_{real.name}"
    source = Tempita.sub(
        template.read_text(),
        real_bytes=real.real_bytes,
        is_whole=real.is_whole,
        only_tiles=real.only_tiles,
        only_along_n=real.least_bytes > 0,
        most_columns=2 if real.is_whole and not real.least_bytes else 4,
        coefficients=json.loads(Path("phiblas/_coefficients.json").read_text()).get(real.name),
        formula_kernels=runpy.run_path(str(SOURCES / "formula_source.py"))["formula_kernels"],
        **isa._asdict(),
    )
    written(f"{name}.pyx", source)
    flags = [
        "-ffp-contract=fast",
        "-fstrict-overflow",
        "-fno-math-errno",
        "-fno-trapping-math",
        *UNROLL,
        "-DCYTHON_INLINE=inline __attribute__((always_inline))",
        f"-DPB_REAL={real.c_type}",
        f"-DPB_BYTES={isa.vector_bytes}",
        *["-Wno-tautological-compare"] * real.is_whole,  # they share the floats' tests for NaN
        f"-DPB_{real.name.upper()}",
    ]
    if name.startswith("pointwise"):
        flags += INTERLEAVE
    return native_module(name, flags + isa.flags, [])


shutil.copytree(SOURCES, PACKAGE, dirs_exist_ok=True)
modules = [
    kernel_module(template, isa, real)
    for real in WORKING_TYPES
    for template in sorted(SOURCES.glob("*.pyx.in"))
    for isa in reversed(instruction_sets())
    if isa.vector_bytes >= real.least_bytes
    and (template.name.startswith("kernels") or not (real.is_whole or real.only_tiles))
] + [engine_module(source.stem) for source in sorted(SOURCES.glob("*.pyx"))]


class TranslatingBuild(build_ext):
    """Runs Cython only when modules are built, which an sdist does not need."""

    def run(self) -> None:
        # Only a forked worker can skip running this file again.
        if sys.platform == "linux":
            multiprocessing.set_start_method("fork", force=True)
        translated = cythonize(
            self.extensions,
            include_path=[str(STAGE)],
            nthreads=os.cpu_count() if sys.platform == "linux" else 0,
            compiler_directives={
                "language_level": 3,
                "auto_pickle": False,
                "boundscheck": False,
                "cdivision": True,
                "wraparound": False,
            },
        )
        sources = {module.name: module.sources for module in translated}
        for module in self.extensions:
            module.sources = sources[module.name]
        super().run()


setup(
    ext_modules=modules,
    cmdclass={"build_ext": TranslatingBuild},
    options={"build_ext": {"parallel": os.cpu_count()}},
)
