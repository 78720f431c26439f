import pytest
from hypothesis import HealthCheck, settings

from tensorcli.engine import core

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(params=core.INSTRUCTION_SETS)
def instruction_set(request):
    """Runs a test on each set of kernels that this CPU has."""
    before = core.instruction_set()
    core.use_instruction_set(request.param)
    yield request.param
    core.use_instruction_set(before)


def pytest_addoption(parser):
    parser.addoption("--seed", type=int, default=0, help="seed of the tests that draw random jobs")


@pytest.fixture
def seed(request):
    return request.config.getoption("seed")
