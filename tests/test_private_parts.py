"""The parts of libraries that we use and they do not promise. Run these before widening a range in requirements.txt."""

import inspect
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from streamlit.runtime.scriptrunner import ScriptRunContext
from streamlit.runtime.state import SafeSessionState

from gneiss_core.base.kernels import helper, prefetch

ROOT = Path(__file__).parent.parent


def requirements(name):
    lines = (line.partition("#")[0].strip() for line in (ROOT / name).read_text().splitlines())
    return [wanted for wanted in map(Requirement, filter(None, lines)) if not wanted.marker or wanted.marker.evaluate()]


@pytest.mark.parametrize("library", ["streamlit", "numba", "llvmlite"])
def test_the_range_allows_only_the_minor_version_that_is_tested(library):
    (wanted,) = (wanted for wanted in requirements("requirements.txt") if wanted.name == library)
    major, minor = map(int, metadata.version(library).split(".")[:2])
    assert [f"{major}.{minor + step}.9" in wanted.specifier for step in (-1, 0, 1)] == [False, True, False]


def test_the_lock_file_meets_the_requirements_and_names_no_registry():
    locked = {
        pin.name.replace("_", "-"): next(iter(pin.specifier)).version for pin in requirements("requirements.lock")
    }
    for wanted in requirements("requirements.txt"):
        assert locked[wanted.name.replace("_", "-").replace(".", "-")] in wanted.specifier, "run `make lock`"
    assert "://" not in (ROOT / "requirements.lock").read_text()


def test_streamlit_tells_of_back_and_of_a_browsers_widgets():
    assert "is_history_navigation" in inspect.getsource(ScriptRunContext), "see ui/page_runner.py"
    assert "fragment_ids_this_run" in inspect.getsource(ScriptRunContext), "see ui/widgets/jobs.py"
    assert hasattr(SafeSessionState, "get_widget_states"), "see ui/widgets/callbacks.py"


@pytest.mark.parametrize(
    ("message", "path"),
    [
        (BackMsg, "backend_operation_request.deferred_file.file_id"),
        (BackMsg, "rerun_script.widget_states.widgets.trigger_value"),
        (BackMsg, "rerun_script.cached_message_hashes"),
        (BackMsg, "rerun_script.is_auto_rerun"),
        (BackMsg, "rerun_script.fragment_id"),
        (ForwardMsg, "delta.new_element.download_button.deferred_file_id"),
        (ForwardMsg, "delta.new_element.slider.query_param_key"),
        (ForwardMsg, "new_session"),
        (ForwardMsg, "navigation"),
        (ForwardMsg, "script_finished"),
    ],
)
def test_streamlits_wire_messages(message, path):
    descriptor = message.DESCRIPTOR
    for name in path.split("."):
        assert name in descriptor.fields_by_name, "see ui/server/request_queue.py"
        descriptor = descriptor.fields_by_name[name].message_type


def test_numba_compiles_a_helper_without_counting_references_and_with_a_prefetch():
    @helper
    def same(table):
        prefetch(table, np.uint64(0))
        return table[1:][0]

    assert same(np.arange(3)) == 1
    (code,) = same.inspect_llvm().values()
    assert "llvm.prefetch" in code, "see base/kernels.py"
    assert not same.overloads[same.signatures[0]].target_context.enable_nrt, "see base/kernels.py"
