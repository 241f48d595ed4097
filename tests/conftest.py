import gc
import os
import sys
from pathlib import Path

import hypothesis
import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# Most compiled programs here run for a few steps, so optimizing their machine code would cost more than it saves.
os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true"
# Tests run side by side, where a library's threads would spend their time waiting for one another.
os.environ |= dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "TF_NUM_INTRAOP_THREADS"], "1"
)
os.environ["PYTHONPATH"] = str(Path(__file__).with_name("startup"))
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """Every test works in a folder of its own, which `parameterized` cases can't ask for as a fixture."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())  # A command adds its working folder.
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("L2L_DATA_DIR", str(tmp_path / "no data"))  # so that nothing is ever downloaded


@pytest.fixture(autouse=True)
def one_kernel_thread(request, monkeypatch):
    """The kernel's own tests cover its threads."""
    if request.path.parent.name != "kernels":
        monkeypatch.setattr("l2l.kernels.stack.thread_count", lambda: 1)


def pytest_collection_finish():
    """Tracing makes so many objects that the collector would keep walking through three frameworks' modules."""
    gc.freeze()
    gc.set_threshold(50_000)
