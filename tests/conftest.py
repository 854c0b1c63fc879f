import gc
import os

import pytest
from hypothesis import HealthCheck, settings

# The first example of a test may wait for a kernel to compile.
settings.register_profile("explore", deadline=None, max_examples=40, suppress_health_check=list(HealthCheck))
settings.register_profile("seeded", settings.get_profile("explore"), derandomize=True, database=None)
# Pass --hypothesis-profile explore for fresh examples.
settings.load_profile("seeded")

pytest_plugins = ["servers"]

# Tests start hundreds of processes, which would each compile the source and start a pool of BLAS threads.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Compiling makes many objects that last, and the default threshold spends a tenth of its time on them.
gc.set_threshold(50_000)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs every server, so a skip there is a test that silently did not run."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"skipped, which CI does not allow: {report.longrepr}"
    return report
