import gc
import os
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50)
settings.load_profile("seeded")
gc.set_threshold(50_000)  # the compiler makes millions of small objects, and few cycles


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Of the quick cases of a test that is marked `one_in(n)`, all but every nth count as slow."""
    seen = Counter()
    for item in items:
        if (mark := item.get_closest_marker("one_in")) and not item.get_closest_marker("slow"):
            if seen[item.function] % mark.args[0]:
                item.add_marker(pytest.mark.slow)
            seen[item.function] += 1


@pytest.fixture(scope="session")
def data():
    """The folder of real inputs and their expected results, which is not part of the project."""
    folder = Path(os.environ.get("TAILRACE_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"no reference data at {folder}; set TAILRACE_DATA")
    return folder
