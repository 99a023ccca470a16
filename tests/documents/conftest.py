import os

import pytest


@pytest.fixture
def case_count():
    """How many seeds a property test tries. Raise GNEISS_TEST_CASES to search further."""
    return int(os.environ.get("GNEISS_TEST_CASES", 20))
