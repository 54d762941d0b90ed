"""Shows what a call would do, and how phiblas is set up."""

import platform
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy

from ._native import chains, dispatch, elementwise, isa, layers, products, threads
from ._version import __version__

_ENTRY_MODULES = [module.__name__ for module in (products, elementwise, layers, chains)]


def explain(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> dispatch.Plan:
    """Return the plan that ``function(*args, **kwargs)`` would run, without running it.

    Printed, it shows the folded sizes, the kernel, the threads, the scratch bytes, any copy
    and the operation count. Arguments that the call would refuse raise the same error.

    Examples
    --------
    >>> "M=3000 N=3 K=3" in str(pb.explain(pb.matmul, np.ones((1000, 3, 3)), np.ones((3, 3))))
    True
    """
    if getattr(function, "__module__", None) not in _ENTRY_MODULES:
        raise TypeError(f"function is {function!r}; expected a phiblas operation or gradient")
    return dispatch.plan_of(function, args, kwargs)


def show_config() -> None:
    """Print the versions, the BLAS, the instruction set, the threads and the back ends."""
    blas = scipy.show_config(mode="dicts")["Build Dependencies"]["blas"]
    pool = "OpenMP" if threads.has_openmp else "built without OpenMP"
    backends = [f"{row.name} ({kind.__name__})" for kind, row in dispatch.registered().items()]
    print(
        f"phiblas: {__version__}",
        f"Python: {platform.python_version()} on {platform.system()} {platform.machine()}",
        f"NumPy: {np.__version__}",
        f"SciPy: {scipy.__version__}",
        f"BLAS: {blas['name']} {blas['version']}, through SciPy",
        f"instruction set: {isa.current()} (available: {', '.join(isa.available())})",
        f"threads: {threads.get_num_threads()} ({pool})",
        f"back ends: {', '.join(backends)}",
        sep="\n",
    )
