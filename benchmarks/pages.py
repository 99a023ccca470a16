"""The app as people use it: starting, pasting, tuning and searching in Chromium, and ten visitors at once.

python -m benchmarks.pages CORPUS.parquet
"""

import os
import random
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import typer
from playwright.sync_api import Page, expect, sync_playwright
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from websockets.sync.client import connect

from benchmarks.analysis import large_sample
from benchmarks.common import split_corpus
from gneiss_core.samples.sample import SIGNALS_FILE

PORT = 8597
ADDRESS = f"http://127.0.0.1:{PORT}"
GNEISS = [str(Path(sys.executable).with_name("gneiss")), "app"]
PLAIN = [sys.executable, "-m", "streamlit", "run", str(Path(__file__).with_name("plain_page.py"))]
# Watches all the parts at once. One after another, each wait would add a round trip to the parts that had changed.
WATCH_PARTS = """keys => {
    const getText = key => document.querySelector(`.st-key-${key}`)?.textContent;
    window.changeTimes = Promise.all(keys.map(key => new Promise(resolve => {
        const old = getText(key);
        const check = () => (getText(key) || old) !== old ? resolve(Date.now()) : requestAnimationFrame(check);
        check();
    })));
}"""
THINKING_SECONDS = (0.5, 2.5)
ROUNDS = 3  # of the plain page and ours in turn, since a host's speed drifts


@contextmanager
def serving(command: list[str], **environment: str) -> Iterator[psutil.Process]:
    environment |= {"STREAMLIT_SERVER_HEADLESS": "true", "STREAMLIT_SERVER_PORT": str(PORT)}
    with subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", PORT)):
                        break
                time.sleep(0.02)
            yield psutil.Process(server.pid)
        finally:
            server.kill()


def open_page(page: Page, path: str) -> None:
    page.goto(f"{ADDRESS}/{path}")
    expect(page.locator("svg.marks").first).to_be_visible(timeout=120_000)


def until_changed(page: Page, action: Callable[[], object], *keys: str) -> list[float]:
    """The seconds until each of these parts of the page shows other text."""
    page.wait_for_timeout(1200)
    page.evaluate(WATCH_PARTS, list(keys))
    start = time.time()
    action()
    return [milliseconds / 1000 - start for milliseconds in page.evaluate("changeTimes")]


def slider(page: Page, path: str, names: tuple[str, ...] = ("dclm",)) -> list[list[float]]:
    open_page(page, path)
    times = []
    for step in range(15):
        page.get_by_role("slider", name=names[step % len(names)]).focus()
        times.append(
            until_changed(page, partial(page.keyboard.press, "ArrowRight"), "headline", "sweep", "distribution")
        )
    return times


def medians(times: list[list[float]]) -> str:
    count, charts = 1000 * np.median([(headline, max(chart_times)) for headline, *chart_times in times], axis=0)
    return f"count {count:.0f} ms, charts {charts:.0f} ms"


def paste(page: Page, texts: list[str]) -> float:
    page.context.grant_permissions(["clipboard-write"])
    open_page(page, "score")
    box, times = page.get_by_label("Document", exact=True), []
    for text in texts:
        page.evaluate("text => navigator.clipboard.writeText(text)", text)
        box.press("Control+A")
        box.press("Control+V", timeout=60_000)
        times.append(until_changed(page, partial(box.press, "Control+Enter"), "confidences", "words")[-1])
    return statistics.median(times)


def visitor(seed: int, updates: int) -> list[float]:
    """Speaks the browser's protocol, since ten browsers would leave the server no core."""
    chance, times, box = random.Random(seed), [], None
    with connect(f"ws://127.0.0.1:{PORT}/_stcore/stream", max_size=None) as server:
        for _ in range(updates):
            time.sleep(chance.uniform(*THINKING_SECONDS))
            request, start = BackMsg(), time.perf_counter()
            request.rerun_script.page_name = "tune"
            request.rerun_script.query_string = "sample=100000"
            if box:
                request.rerun_script.widget_states.widgets.add(id=box, double_value=round(chance.uniform(0, 0.1), 5))
            server.send(request.SerializeToString())
            charts = 0
            while not (reply := ForwardMsg.FromString(server.recv(decode=False))).HasField("script_finished"):
                charts += reply.delta.new_element.HasField("vega_lite_chart")
                if "box_dclm" in (number_input := reply.delta.new_element.number_input).id:
                    box = number_input.id
            assert charts == 2
            times.append(time.perf_counter() - start)
    return times


def main(corpus: Path) -> None:
    million = large_sample(corpus, 1_000_000)
    large_sample(corpus, 100_000)
    large_sample(corpus, 10_000_000, characters=120)
    text = " ".join(split_corpus(corpus)[1])
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as fresh:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(
            viewport={"width": 1440, "height": 900}
        )
        for run in ("the first run", "a later run"):
            start = time.perf_counter()
            with serving(GNEISS, GNEISS_HOME=fresh, NUMBA_CACHE_DIR=fresh):
                open_page(page, "")
                print(f"Until the first chart, on {run}: {time.perf_counter() - start:.1f} s", flush=True)
        plain, ours = [], []
        for _ in range(ROUNDS):
            with serving(PLAIN, SIGNALS=str(million.folder / SIGNALS_FILE)):
                plain += slider(page, "")
            with serving(GNEISS):
                ours += slider(page, "tune?sample=1000000")
        print(f"A slider on 1 M documents: {medians(ours)}; the plain page: {medians(plain)}", flush=True)
        with serving(GNEISS) as server:
            print("Two sliders in turn:", medians(slider(page, "tune?sample=1000000", ("dclm", "quality"))))
            print(f"Pasting 10 kB: {paste(page, [text[n * 10_000 :][:10_000] for n in range(5)]):.2f} s")
            page.goto(f"{ADDRESS}/documents?sample=1000000")
            page.get_by_role("textbox", name="Search").fill("photosynthesis")
            expect(page.locator(".st-key-reading")).to_be_visible(timeout=60_000)
            print(
                f"A search: {until_changed(page, partial(page.keyboard.press, 'Enter'), 'reading')[0]:.2f} s",
                flush=True,
            )
        with serving(GNEISS) as server:
            print("A slider on 10 M documents:", medians(slider(page, "tune?sample=10000000")))
            print("Two sliders in turn:", medians(slider(page, "tune?sample=10000000", ("dclm", "quality"))))
            print(f"Memory: {server.memory_info().rss / 1e9:.2f} GB", flush=True)
            print(f"Pasting 5 MB: {paste(page, [text[:5_000_000]]):.2f} s")
    with serving(GNEISS) as server, ThreadPoolExecutor(10) as pool:
        visitor(-1, 1)
        for first in (0, 10, 20):
            times = np.concatenate(list(pool.map(partial(visitor, updates=12), range(first, first + 10))))
            print(
                f"Ten visitors, {len(times)} updates: 95% within {np.quantile(times, 0.95):.2f} s; "
                f"memory {server.memory_info().rss / 1e9:.2f} GB"
            )


if __name__ == "__main__":
    typer.run(main)
