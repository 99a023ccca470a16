"""Concurrent `added.add` calls. The library check is stubbed, since it starts a process for each."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import pytest

from gneiss_core.base.errors import GneissError
from gneiss_core.classifiers import added, installing
from gneiss_core.classifiers.model_set import fingerprint
from tests.oracles import train

TIMEOUT_SECONDS = 60
CLASHES = [{"a", "a_label"}, {"a", "a_confidence"}]


@pytest.fixture(scope="module")
def model_paths(tmp_path_factory):
    paths = [tmp_path_factory.mktemp("concurrent") / "model.bin" for _ in range(4)]
    for seed, path in enumerate(paths):
        train(path, ["one two three"] * 20, seed=seed)
    return paths


@pytest.fixture
def add_concurrently(home, model_paths, monkeypatch):
    """Every call passes its name check before any renames, and all rename before any looks for a clash."""
    monkeypatch.setattr(installing, "check_against_library", lambda *_: None)
    put_in_place = added.put_in_place

    def run_adds(names):
        barrier, state = threading.Barrier(len(names), timeout=TIMEOUT_SECONDS), threading.local()

        def rename_in_lockstep(source, target):
            if not vars(state).pop("is_first_attempt", False):
                return put_in_place(source, target)
            barrier.wait()
            try:
                return put_in_place(source, target)
            finally:
                barrier.wait()

        def try_add(path, name):
            state.is_first_attempt = True
            try:
                added.add(path, name)
            except GneissError as error:
                return str(error)
            return None

        monkeypatch.setattr(added, "put_in_place", rename_in_lockstep)
        with ThreadPoolExecutor(len(names)) as executor:
            errors = list(executor.map(try_add, model_paths, names))
        results = zip(names, model_paths, errors, strict=False)
        expected = [(name, fingerprint(path)) for name, path, error in results if not error]
        assert sorted(added.fingerprints().items()) == sorted(expected)
        assert sorted(path.name for path in (home / "models/added").iterdir()) == added.names()
        return list(filter(None, errors))

    return run_adds


@pytest.mark.parametrize(
    ("names", "message"), [(["a", "a"], "already an added"), (["a", "a_label"], "would clash with those of")]
)
def test_exactly_one_of_two_conflicting_adds_succeeds(add_concurrently, names, message):
    (error,) = add_concurrently(names)
    assert message in error


@pytest.mark.parametrize("seed", range(6))
def test_installed_names_never_conflict(add_concurrently, seed):
    names = random.Random(seed).choices(["a", "a_label", "a_confidence", "b"], k=4)
    add_concurrently(names)
    installed = added.names()
    assert not any(set(pair) in CLASHES for pair in combinations(installed, 2))
    for name in names:
        assert any(name == other or {name, other} in CLASHES for other in installed)
