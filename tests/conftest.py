import pytest
from hypothesis import HealthCheck, settings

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
