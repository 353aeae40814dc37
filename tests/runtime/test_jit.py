"""Compiled code, in processes of its own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from mindread.observer.beliefs import mixture
from mindread.runtime import jit

ANALYSES = """
import hashlib
import numpy as np
import mindread as mr

rng = np.random.default_rng(0)
X, y = rng.normal(size=(60, 300)), np.arange(60) % 2
trials = mr.simulate("default", mr.random_trials("preference", 20, [(0, 1)], participants=3))
results = [
    mr.GPClassifier("rbf").fit(X[:, :3], y).predict_proba(X[:, :3]),
    mr.cross_validate(X, y).values,
    mr.cross_validate(X[:, :5], X[:, 0] + X[:, 9], regression=True).values,
    mr.fit(trials, min_ess=50).predict(trials),
]
print([hashlib.sha256(result.tobytes()).hexdigest() for result in results])
"""


def test_the_run_that_compiles_gives_the_same_bits_as_later_runs(tmp_path):
    def run():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        output = subprocess.run([sys.executable, "-c", ANALYSES], env=environment, capture_output=True, check=True)
        return output.stdout, {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nbc")}

    (first, compiled), (second, cached) = run(), run()
    assert compiled and cached == compiled
    assert first == second
    assert max(len(path.name) for path in compiled) <= 36  # a whole path has 260 characters on Windows


# With a limit on the size of files, as on a disk that is nearly full.
PROGRAM = """
import resource, sys
import compiled
if sys.argv[1:]:
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[1]),) * 2)
print(compiled.answer(), len(compiled.answer.stats.cache_hits))
"""


@pytest.fixture
def answer(tmp_path):
    """Run a compiled function that returns `value`. Give what it returns, and whether it came from the cache."""
    shutil.copytree(Path(jit.__file__).parent, tmp_path / "mindread" / "runtime")
    (tmp_path / "mindread" / "__init__.py").touch()

    def run(value, *limit):
        source = f"from mindread.runtime.jit import jit\n@jit\ndef answer():\n    return {value}\n"
        (tmp_path / "compiled.py").write_text(source)
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONPATH": str(tmp_path)}
        command = [sys.executable, "-B", "-c", PROGRAM, *map(str, limit)]
        return tuple(map(int, subprocess.check_output(command, env=environment, cwd=tmp_path).split()))

    return run


@pytest.mark.skipif(os.name == "nt", reason="needs a limit on file size")
def test_a_full_cache_neither_stops_a_run_nor_serves_old_code(answer, tmp_path):
    assert [answer(1, 0), answer(1)] == [(1, False), (1, False)]
    (index,), (code,) = ((tmp_path / "cache").rglob(pattern) for pattern in ("*.nbi", "*.nbc"))
    room_for_the_index = (index.stat().st_size + code.stat().st_size) // 2
    assert [answer(2, room_for_the_index), answer(2), answer(2)] == [(2, False), (2, False), (2, True)]


def test_a_damaged_or_unwritable_cache_is_passed_over(answer, tmp_path):
    answer(1)
    for pattern in ("*.nbi", "*.nbc"):
        (file,) = (tmp_path / "cache").rglob(pattern)
        file.write_bytes(file.read_bytes()[:50])
        assert [answer(1), answer(1)] == [(1, False), (1, True)]
    (index,) = (tmp_path / "cache").rglob("*.nbi")
    index.unlink()
    index.mkdir()  # which not even root can read or replace
    assert answer(1) == (1, False)


def test_a_change_to_how_code_is_compiled_outdates_the_cache(answer, tmp_path):
    answer(1)
    copy = tmp_path / "mindread" / "runtime" / "jit.py"
    copy.write_text(copy.read_text().replace('"reassoc", ', ""))
    assert answer(1) == (1, False)


def test_the_cache_is_outdated_by_any_compiled_source_of_the_layer():
    folder = Path(mixture.__file__).parents[1]
    assert jit._layer(Path(mixture.__file__)) == folder
    assert {Path(mixture.__file__), folder / "panels.py"} <= set(jit._compiled_sources(folder))
