import os

from hypothesis import HealthCheck, settings

# The first example of a test may wait for a kernel to compile.
settings.register_profile("default", deadline=None, max_examples=40, suppress_health_check=list(HealthCheck))
settings.register_profile("ci", settings.get_profile("default"), derandomize=True, database=None)
settings.load_profile("ci" if os.environ.get("CI") else "default")

pytest_plugins = ["servers"]
