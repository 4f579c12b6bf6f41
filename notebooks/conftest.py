"""Keeps the notebooks' kernels out of the user's cache while pytest runs them."""

import os
from tempfile import TemporaryDirectory
from unittest.mock import patch

import pytest


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    with TemporaryDirectory() as folder:
        private = {"CHRONOLENS_CACHE": folder, "TMPDIR": folder, "IPYTHONDIR": folder}
        with patch.dict(os.environ, private, OMP_NUM_THREADS="1"):
            return (yield)
