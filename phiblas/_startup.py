"""Loads the compiled modules, with OpenMP's idle workers set to spin only briefly."""

import os
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from ._host import inherits_openmp

# A worker that spins for long holds the core that NumPy's BLAS wants next. The runtimes read
# these once, when they load.
_SHORT_SPIN = {"GOMP_SPINCOUNT": "4000", "KMP_BLOCKTIME": "0"}


def load_compiled_modules() -> None:
    if find_spec("phiblas._native.threads") is None:
        raise ImportError(
            f"phiblas was imported from its source folder, {Path(__file__).parent}, which is not "
            "built. If it is installed, start Python in another directory; "
            "otherwise run `pip install .` or `make build` first."
        )
    wanted = {} if "OMP_WAIT_POLICY" in os.environ else _SHORT_SPIN
    added = {name: value for name, value in wanted.items() if name not in os.environ}
    inherited = inherits_openmp()
    os.environ.update(added)
    try:
        threads = import_module("phiblas._native.threads")
    finally:
        for name in added:
            del os.environ[name]
    if inherited:
        threads.note_fork()
    import_module("phiblas._native.cpu_backend")
