from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from karush.cli import main

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# Hypothesis also draws literals from whichever of our modules are loaded, which under xdist differs from run
# to run. Without them the examples are the same every time.
providers.is_local_module_file = lambda path: False

PUBLIC_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture
def public_data():
    if not PUBLIC_DATA.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return PUBLIC_DATA


@pytest.fixture
def several_threads(monkeypatch):
    """Split large work whatever the machine and its limits."""
    monkeypatch.setattr("karush.problems.threads.thread_count", lambda: 3)


@pytest.fixture
def karush(monkeypatch, capsys):
    """Run the command line in this process: karush(*words) -> (exit status, stdout, stderr)."""

    def run(*words):
        monkeypatch.setattr("sys.argv", ["karush", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or 0, *capsys.readouterr()

    return run
