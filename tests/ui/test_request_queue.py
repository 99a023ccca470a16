"""When the server is handed a browser's next request. The browser's side is in browser/test_slow_link.py."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg

from gneiss_core.ui.server import request_queue

VALUE = BackMsg(rerun_script={"widget_states": {"widgets": [{"id": "a", "double_value": 1}]}}).SerializeToString()
CLICK = BackMsg(rerun_script={"widget_states": {"widgets": [{"id": "a", "trigger_value": True}]}}).SerializeToString()
TIMER = BackMsg(rerun_script={"is_auto_rerun": True}).SerializeToString()
STOP = BackMsg(stop_script=True).SerializeToString()
STARTED, DRAWING, FINISHED = ForwardMsg(new_session={}), ForwardMsg(navigation={}), ForwardMsg(script_finished=0)
RESTARTING = ForwardMsg(script_finished=ForwardMsg.FINISHED_EARLY_FOR_RERUN)


def handed_over(first, answers, second):
    requests, handed = iter([VALUE, first, second]), []

    async def browser_sends():
        return {"type": "websocket.receive", "bytes": next(requests)}

    async def browser_gets(message):
        pass

    async def server(scope, receive, send):
        await receive()
        for answer in (STARTED, FINISHED):  # the page has been drawn
            await send({"type": "websocket.send", "bytes": answer.SerializeToString()})
        await receive()
        waiting = asyncio.create_task(receive())
        await asyncio.sleep(0)
        for answer in answers:
            await send({"type": "websocket.send", "bytes": answer.SerializeToString()})
        for _ in range(100):  # turns of the event loop, so that the clock plays no part
            await asyncio.sleep(0)
        if waiting.done():
            handed.append(waiting.result()["bytes"])

    with ThreadPoolExecutor() as pool:  # Playwright may have a loop running in this thread
        pool.submit(
            asyncio.run, request_queue.RequestQueue(server)({"type": "websocket"}, browser_sends, browser_gets)
        ).result()
    return handed


@pytest.mark.parametrize(
    ("first", "answers", "second", "expected"),
    [
        pytest.param(VALUE, [STARTED], VALUE, False, id="before the callbacks"),
        pytest.param(VALUE, [STARTED, DRAWING], VALUE, True, id="a slider interrupts the drawing"),
        pytest.param(VALUE, [DRAWING, FINISHED], VALUE, False, id="answers to an earlier request"),
        pytest.param(CLICK, [STARTED, DRAWING], VALUE, False, id="a click is still running"),
        pytest.param(CLICK, [STARTED, DRAWING, RESTARTING], VALUE, False, id="a click starts the run over"),
        pytest.param(CLICK, [STARTED, DRAWING, FINISHED], VALUE, True, id="a click has run"),
        pytest.param(TIMER, [], VALUE, True, id="a timer holds nothing up"),
        pytest.param(CLICK, [], STOP, True, id="stop does not wait"),
        pytest.param(CLICK, [], b"\xff", True, id="damage is left to Streamlit"),
    ],
)
def test_the_next_request_waits_only_until_the_last_has_taken_effect(monkeypatch, first, answers, second, expected):
    monkeypatch.setattr(request_queue, "RERUN_TIMEOUT_SECONDS", 600)
    assert handed_over(first, answers, second) == ([second] if expected else [])


def test_a_request_with_no_answer_does_not_hold_the_page_for_good(monkeypatch):
    monkeypatch.setattr(request_queue, "RERUN_TIMEOUT_SECONDS", 0)
    assert handed_over(CLICK, [], VALUE) == [VALUE]


def test_the_server_is_not_told_of_cached_messages_that_may_expire_meanwhile():
    request = BackMsg.FromString(VALUE)
    request.rerun_script.cached_message_hashes.append("0123")
    assert handed_over(VALUE, [STARTED, FINISHED], request.SerializeToString()) == [VALUE]
