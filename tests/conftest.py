import time
from functools import partial

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support")

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")


@pytest.fixture
def later(monkeypatch):
    """Returns a function that puts the clocks forward by so many seconds."""
    ahead = [0]
    for name in ("time", "monotonic"):
        monkeypatch.setattr(time, name, partial(lambda real: real() + sum(ahead), getattr(time, name)))
    return ahead.append
