"""The only reader of Streamlit's wire messages. It does three things that the public API cannot.

- It runs requests one at a time. Streamlit merges queued key presses into one, and lets navigation cancel a click.
- It serves a download from the run that its click starts, and not from the page as it was before the typing.
- It has a slider write its URL parameter, which adds no history step. `bind` would forbid the server to write it too.
"""

import asyncio
import re
from contextlib import suppress

from google.protobuf.message import DecodeError
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg

RERUN_TIMEOUT_SECONDS = 5  # After this, the next request is forwarded even if the script is still running.
FRAGMENT_TIMEOUT_SECONDS = 1  # A request for a dialog that has closed starts no run.
LONG_TIMEOUT_SECONDS = 60  # For a connection's first run, which defines the widgets, and the one before a download.
MAX_FILE_IDS = 1000
URL_SLIDER_PREFIX = "url_slider_"  # in a slider's key, before the name of its parameter


class RequestQueue:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        connection = _Connection(receive, send) if scope["type"] == "websocket" else None
        await self._app(scope, *((connection.receive, connection.send) if connection else (receive, send)))


class _Connection:
    def __init__(self, receive: Receive, send: Send) -> None:
        self._receive, self._send, self._is_idle = receive, send, asyncio.Event()
        self._expected_kinds: list[set[str]] = []  # of the responses, in order, after which the next request may run
        self._run_count, self._is_fragment, self._is_click = 0, False, False
        self._button_ids: dict[str, str] = {}  # by the ID of each file that they offered, the newest last
        self._current_file_ids: dict[str, str] = {}  # by button ID, in the latest run
        self._downloads: list[BackMsg] = []

    async def receive(self) -> Message:
        while self._downloads and self._is_click:
            await self._wait_for_rerun(LONG_TIMEOUT_SECONDS)
            file = (download := self._downloads.pop(0)).backend_operation_request.deferred_file
            if file_id := self._current_file_ids.get(self._button_ids[file.file_id]):  # or an error replaced the button
                file.file_id = file_id
                return {"type": "websocket.receive", "bytes": download.SerializeToString()}
        message, request = await self._receive(), BackMsg()
        with suppress(DecodeError):  # Streamlit refuses it.
            request = BackMsg.FromString(message.get("bytes") or b"")
        if request.backend_operation_request.deferred_file.file_id in self._button_ids:
            self._downloads, self._is_click = [*self._downloads, request], False  # The click itself follows.
            return await self.receive()
        if not request.HasField("rerun_script"):
            return message
        (rerun := request.rerun_script).ClearField("cached_message_hashes")  # The browser may drop these meanwhile.
        await self._wait_for_rerun(LONG_TIMEOUT_SECONDS if self._run_count == 1 else RERUN_TIMEOUT_SECONDS)
        self._is_idle.clear()
        if not rerun.is_auto_rerun:
            self._is_click = any(widget.trigger_value for widget in rerun.widget_states.widgets)
            self._run_count, self._is_fragment = self._run_count + 1, bool(rerun.fragment_id)
            self._current_file_ids = {}
            # A button is read where the page draws it. Other widgets act in callbacks, before the navigation.
            may_interrupt = not self._is_click and self._run_count > 1
            self._expected_kinds = [{"new_session"}, {"script_finished", *["navigation"] * may_interrupt}]
        return {"type": "websocket.receive", "bytes": request.SerializeToString()}

    async def _wait_for_rerun(self, timeout_seconds: float) -> None:
        for timeout in (FRAGMENT_TIMEOUT_SECONDS, timeout_seconds) if self._is_fragment else (timeout_seconds,):
            if self._expected_kinds:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._is_idle.wait(), timeout)
            if len(self._expected_kinds) > 1:
                break  # No run has begun.
        self._expected_kinds = []

    async def send(self, message: Message) -> None:
        response = ForwardMsg.FromString(message.get("bytes") or b"")
        button, slider = response.delta.new_element.download_button, response.delta.new_element.slider
        if file_id := button.deferred_file_id:
            self._button_ids[file_id], self._current_file_ids[button.id] = button.id, file_id
            if len(self._button_ids) > MAX_FILE_IDS:
                del self._button_ids[next(iter(self._button_ids))]
        elif match := re.search(rf"-{URL_SLIDER_PREFIX}([\w.]+)-\d+$", slider.id):
            slider.query_param_key = match[1]
            message = {**message, "bytes": response.SerializeToString()}
        # A run that is starting over has not finished. It would race the next request for which page is shown.
        is_restart = response.script_finished == ForwardMsg.FINISHED_EARLY_FOR_RERUN
        if self._expected_kinds and not is_restart and response.WhichOneof("type") in self._expected_kinds[0]:
            del self._expected_kinds[0]
            if not self._expected_kinds:
                self._is_idle.set()
        await self._send(message)
