"""Runs source code in a new interpreter, and reads the state of this one."""

import os
import subprocess
import sys
import textwrap

from threadpoolctl import threadpool_info


def python(source, cwd=None, timeout=90, **environment):
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith(("OMP_", "GOMP_"))
    }
    return subprocess.run(
        [sys.executable, "-c", textwrap.dedent(source)],
        cwd=cwd,
        env=inherited | environment,
        capture_output=True,
        text=True,
        timeout=timeout,
    )


def output_of(source, **environment):
    finished = python(source, **environment)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout.strip()


def blas_threads():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
