import pytest

from gpuboost._kernels import open_kernels
from tests.platforms import PLATFORMS, has_gpu


def pytest_addoption(parser):
    parser.addoption(
        "--require-gpu", action="store_true", help="fail, not emulate or skip, without a GPU"
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: runs on the GPU if there is one")


def pytest_runtest_setup(item):
    wants_gpu = item.config.getoption("--require-gpu") and item.get_closest_marker("gpu")
    if wants_gpu and not has_gpu():
        pytest.fail("--require-gpu was given, and no GPU is usable")


@pytest.fixture(params=PLATFORMS)
def platform(request):
    """A context manager that selects the platform and yields the backend for inputs."""
    return request.param


@pytest.fixture
def kernels(platform):
    with platform() as backend, open_kernels(backend, None) as opened:
        yield opened
