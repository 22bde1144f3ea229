import os
from pathlib import Path

import pytest

import loopglass

KERNELS = Path(__file__).with_name("kernels.lg")


@pytest.fixture(scope="session")
def kernels():
    return loopglass.load(KERNELS)


@pytest.fixture(scope="session")
def cuda_tools(kernels):
    """Skips a test if NVIDIA's compilers are missing, unless they are required."""
    try:
        kernels.axpy.show("sass")
    except loopglass.DeviceError as error:
        if os.environ.get("LOOPGLASS_REQUIRE_CUDA_TOOLS") == "1":
            raise
        pytest.skip(str(error).splitlines()[0])
