import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference_data():
    """The folder of public data sets with known answers, which the project does not ship."""
    folder = os.environ.get("GRADFIT_REFERENCE_DATA")
    if not folder:
        pytest.skip("GRADFIT_REFERENCE_DATA does not name the folder of public data sets")
    return Path(folder).resolve()
