"""Threads, forks, signals and the environment."""

import os
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from ctypes.util import find_library
from pathlib import Path

import numpy as np
import pytest
from arrays import DTYPES, random
from processes import blas_threads, output_of, python
from reference import assert_close, expected
from threadpoolctl import threadpool_info, threadpool_limits

import phiblas as pb
from phiblas._host import cpu_quota
from phiblas._native import isa
from phiblas._native.threads import has_openmp

needs_openmp = pytest.mark.skipif(not has_openmp, reason="built without OpenMP")


def test_forked_workers_after_threaded_products():
    source = """
        import multiprocessing, threading
        import numpy as np, phiblas as pb

        def totals(size):
            stack, square = np.ones((50000, 3, 3)), np.ones((size, size))
            return pb.matmul(stack, stack).mean().item(), pb.matmul(square, square).mean().item()

        def keep_busy():
            while not done.is_set():
                totals(500)

        pb.set_num_threads(2)
        totals(600)
        done = threading.Event()
        threading.Thread(target=keep_busy).start()
        for _ in range(5):
            with multiprocessing.get_context("fork").Pool(2) as pool:
                answers = pool.map(totals, [600, 700])
        done.set()
        print(answers, totals(800))
    """
    assert output_of(source) == "[(3.0, 600.0), (3.0, 700.0)] (3.0, 800.0)"


@needs_openmp
@pytest.mark.skipif(not find_library("gomp"), reason="needs GNU's OpenMP")
def test_first_import_in_a_child_whose_parent_used_openmp():
    source = """
        import ctypes, os
        work = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None)
        ctypes.CDLL("libgomp.so.1").GOMP_parallel(work, None, 2, 0)
        if os.fork():
            os.wait()
        else:
            import numpy as np, phiblas as pb
            print(pb.matmul(np.ones((300, 300)), np.ones((300, 300))).mean())
    """
    assert output_of(source, OMP_NUM_THREADS="2") == "300.0"


def test_python_threads_with_their_own_products(kernel):
    def work(number):
        x = random((200, 200), DTYPES[number % 4], number)
        y = random((200, 200), DTYPES[number // 2], number + 8)
        flags = {"transpose_x": number % 2 == 1, "transpose_y": number % 3 == 1}
        start.wait()
        results = [pb.matmul(x, y, **flags) for _ in range(10)]
        return results, expected(0, [x, y], **flags)[0]

    before, start = blas_threads(), threading.Barrier(8)
    with ThreadPoolExecutor(8) as pool:
        for results, bounds in pool.map(work, range(8)):
            for result in results:
                assert_close(result, *bounds)
    assert blas_threads() == before


def test_more_blas_callers_than_it_has_buffers(prefer):
    prefer("gemm")
    square = np.ones((400, 400))
    pb.set_num_threads(40)
    try:
        with ThreadPoolExecutor(6) as pool:
            results = list(pool.map(pb.matmul, [square] * 12, [square] * 12))
    finally:
        pb.set_num_threads(None)
    assert all((result == 400).all() for result in results)


@needs_openmp
def test_a_long_call_frees_the_gil_holds_blas_and_stops_at_ctrl_c(prefer):
    prefer("gemm")
    endless = np.broadcast_to(1.0, (300, 2**36))
    before, seen = blas_threads(), []

    def watch_then_interrupt():
        for _ in range(200):
            seen.append(blas_threads())
        os.kill(os.getpid(), signal.SIGINT)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    watcher = threading.Timer(0.2, watch_then_interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            watcher.start()
            pb.matmul(endless, endless.T)
    finally:
        watcher.join()
        signal.signal(signal.SIGINT, handler)
    assert any(1 in counts for counts in seen)
    assert blas_threads() == before
    assert (pb.matmul(endless[:, :500], endless.T[:500]) == 500).all()


def test_a_sum_that_spans_several_waves(kernel, threads):
    ones = np.broadcast_to(np.float32(1), (8, 2**26))
    assert (pb.matmul(ones, ones.T) == 2**26).all()


@needs_openmp
def test_thread_count_controls():
    default, stack = pb.get_num_threads(), np.ones((100000, 4, 4))
    with threadpool_limits(1, user_api="openmp"):
        assert pb.get_num_threads() == pb.explain(pb.matmul, stack, stack).threads == 1
    pools = threadpool_info()
    pb.set_num_threads(np.int64(5))
    assert pb.get_num_threads() == pb.explain(pb.matmul, stack, stack).threads == 5
    assert pb.explain(pb.matmul, stack[0], stack[0]).threads == 1
    assert threadpool_info() == pools
    pb.set_num_threads(None)
    assert pb.get_num_threads() == default


@needs_openmp
def test_default_thread_count():
    report = "import phiblas; print(phiblas.get_num_threads())"
    assert output_of(report, OMP_NUM_THREADS="3", OPENBLAS_NUM_THREADS="1") == "3"
    pin = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); "
    assert output_of(pin + report) == "1"


@needs_openmp
def test_workers_keep_their_affinity():
    stack, square = np.ones((50000, 4, 4)), np.ones((300, 300))
    for _ in range(50):
        square @ square
        pb.matmul(stack, stack)
    allowed = {frozenset(os.sched_getaffinity(int(task))) for task in os.listdir("/proc/self/task")}
    assert allowed == {frozenset(os.sched_getaffinity(0))}


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, None),
        ({"cpu.max": "max 100000"}, None),
        ({"cpu.max": "150000 100000"}, 2),
        ({"a/cpu.max": "300000 100000", "a/b/cpu.max": "max 100000"}, 3),
        ({"cpu,cpuacct/cpu.cfs_quota_us": "50000", "cpu,cpuacct/cpu.cfs_period_us": "100000"}, 1),
        ({"cpu,cpuacct/cpu.cfs_quota_us": "-1", "cpu,cpuacct/cpu.cfs_period_us": "100000"}, None),
    ],
)
def test_container_quota(tmp_path, files, cores):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    files["proc/self/cgroup"] = "4:memory:/box\n2:cpu,cpuacct:/box\n0::/a/b\n"
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cpu_quota(tmp_path) == cores


@needs_openmp
@pytest.mark.parametrize(("setting", "spins"), [({}, "4000"), ({"GOMP_SPINCOUNT": "77"}, "77")])
def test_workers_spin_briefly_unless_told_otherwise(setting, spins):
    source = "import os; before = dict(os.environ); import phiblas; print(os.environ == before)"
    finished = python(source, OMP_DISPLAY_ENV="verbose", **setting)
    assert finished.stdout.strip() == "True"
    if "GOMP_SPINCOUNT" not in finished.stderr:
        pytest.skip("the OpenMP runtime is not GNU's")
    assert f"GOMP_SPINCOUNT = '{spins}'" in finished.stderr


def test_instruction_set_from_the_environment():
    report = "import phiblas; phiblas.show_config()"
    assert "instruction set: baseline" in output_of(report, PHIBLAS_ISA="baseline")
    assert f"instruction set: {isa.available()[-1]}" in output_of(report, PHIBLAS_ISA="")
    assert "PHIBLAS_ISA is 'mmx'; expected one" in python(report, PHIBLAS_ISA="mmx").stderr


def test_all_imports_may_be_lazy():
    source = """
        import phiblas as pb

        print(pb.einsum("ij,jk,k", [[2]], [[3]], [7]), pb.elementwise([1.0], 2, "add"))
    """
    assert output_of(source, PYTHON_LAZY_IMPORTS="all") == "[42] [3.]"


def test_the_unbuilt_source_folder_says_so(tmp_path):
    shutil.copytree(
        Path(pb.__file__).parent, tmp_path / "phiblas", ignore=shutil.ignore_patterns("*.so")
    )
    assert (
        "which is not built"
        in python("import phiblas", cwd=tmp_path, PYTHONPATH=str(tmp_path)).stderr
    )
