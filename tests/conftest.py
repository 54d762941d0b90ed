import pytest
from hypothesis import HealthCheck, settings
from mirrors import mirror_for, running_on

import phiblas as pb
from phiblas._native import isa, plan_cache, routing

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=300,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.register_profile("long", settings.get_profile("seeded"), max_examples=10_000)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--emulate-gpu", action="store_true", help="run the CuPy back end's kernels on the CPU"
    )
    parser.addoption(
        "--dask", action="store_true", help="run the tests of NumPy arrays on Dask too"
    )
    parser.addoption(
        "--guard-pages", action="store_true", help="run them with arrays beside guard pages too"
    )
    parser.addoption("--stress", action="store_true", help="run the stress tests in full")


def pytest_generate_tests(metafunc):
    if "backend" in metafunc.fixturenames:
        names = ["numpy", "cupy", *["dask"] * metafunc.config.getoption("--dask")]
        names += ["guarded"] * metafunc.config.getoption("--guard-pages")
        metafunc.parametrize("backend", names, indirect=True)


def pytest_collection_modifyitems(config, items):
    """Another back end runs a test once, not for each setting of the CPU's engine."""
    firsts = {"instruction_set": isa.available()[0], "kernel": None, "threads": 1}

    def is_wanted(item):
        given = getattr(getattr(item, "callspec", None), "params", {})
        if item.get_closest_marker("stress") and not config.getoption("--stress"):
            return False
        return given.get("backend", "numpy") in ("numpy", "guarded") or (
            not item.get_closest_marker("cpu_only")
            and all(given.get(name, first) == first for name, first in firsts.items())
        )

    items[:] = filter(is_wanted, items)


@pytest.fixture
def backend(request):
    """Sends the test's NumPy arrays through each back end, and brings the results back."""
    with running_on(mirror_for(request.param, request.config)):
        yield request.param


@pytest.fixture(params=isa.available())
def instruction_set(request):
    before = isa.current()
    isa.select(request.param)
    plan_cache.clear()
    yield request.param
    isa.select(before)
    plan_cache.clear()


@pytest.fixture
def prefer():
    """A function that steers the calls after it to one route."""

    def steer(kernel=None, packs=None, mirrored=None):
        routing.prefer(kernel, packs, mirrored)
        plan_cache.clear()

    yield steer
    steer()


@pytest.fixture(params=[None, *routing.KERNEL_NAMES])
def kernel(request, prefer):
    prefer(request.param)
    return request.param


@pytest.fixture(params=[1, 3])
def threads(request):
    pb.set_num_threads(request.param)
    yield request.param
    pb.set_num_threads(None)
