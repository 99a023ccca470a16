"""Shared mode with real browsers, and hostile text on every page."""

import base64
import http.client
import re
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlencode

import pandas as pd
import pytest
from playwright.sync_api import expect

from gneiss_core.starter import DEMO_DOCUMENTS
from tests.browser.driving import App, proxy_to
from tests.command import GNEISS, gneiss

ROOT = Path(__file__).parents[2]


def status(app, method="GET", path="/", **headers):
    connection = http.client.HTTPConnection("127.0.0.1", app.port, timeout=20)
    connection.request(method, path, headers={name.replace("_", "-"): value for name, value in headers.items()})
    return connection.getresponse().status


def test_two_visitors_and_the_host_are_kept_apart(app, browser, tmp_path, home):
    for name in ("shown", "hidden"):
        gneiss("sample", DEMO_DOCUMENTS / "world.jsonl", "--name", name, "--models", "starter")
    app.start([GNEISS, "app", "--share", "--show", "shown"])
    page = app.open("samples")
    expect(page.get_by_role("heading", level=3)).to_have_text(["shown", "Demo"])
    for forbidden in ("Delete", "Sample FineWeb", "Path"):
        expect(page.get_by_text(forbidden, exact=True)).to_have_count(0)
    app.upload(DEMO_DOCUMENTS / "commerce.jsonl")
    app.click("Score sample")
    expect(page.get_by_role("heading", name="commerce")).to_be_visible()
    app.go("Tune")
    app.click("Save")
    app.enter("Name", "Private")
    app.open("documents?sample=shown")
    page.keyboard.press("g")
    app.tab("Label")
    expect(app.part("accuracy")).to_contain_text("1 good")

    other = App(browser, tmp_path)
    other.server, other.port = app.server, app.port
    other.context.set_extra_http_headers({"x-gneiss-identity": "host"})
    for query in ("sample=commerce", "sample=hidden", "setting=Private"):
        expect(other.open(f"tune?{query}").get_by_test_id("stAlertContentError")).to_contain_text("There is no")
    other.open("documents?sample=shown")
    other.tab("Label")
    expect(other.part("accuracy")).to_contain_text("0 good")
    expect(other.open("samples").get_by_role("heading", level=3)).to_have_text(["shown", "Demo"])
    expect(other.open("models").get_by_text("only its host")).to_be_visible()

    expect(app.open("samples").get_by_role("heading", level=3)).to_have_text(["commerce", "shown", "Demo"])
    assert sorted(path.name for path in home.iterdir()) == ["demo", "models", "samples", "visitors"]
    next(home.glob("samples/shown*/signals.parquet")).unlink()
    app.start([GNEISS, "app", "--share", "--show", "shown"])
    error = app.open("tune?sample=shown").get_by_test_id("stAlertContentError")
    expect(error).to_contain_text("is damaged")
    assert str(home) not in error.inner_text()
    other.context.close()


@pytest.mark.parametrize(
    "command",
    [
        [sys.executable, "-m", "streamlit", "run", ROOT / "app.py", "--server.address", "0.0.0.0"],
        [GNEISS, "app"],
    ],
    ids=["another address", "a proxy"],
)
def test_a_cold_deep_link_is_shared(app, command):
    app.start(command)
    if "app" not in command:
        expect(app.open("models").get_by_text("only its host")).to_be_visible()
        assert status(app, Host="demo.example") == 200
        return
    with proxy_to(app.port) as port:
        app.port = port
        expect(app.open("models").get_by_text("only its host")).to_be_visible()


def test_host_names_upload_limits_and_the_password(app):
    app.start(GNEISS_PASSWORD="sesame")
    wrong, right = ({"Authorization": f"Basic {base64.b64encode(word).decode()}"} for word in (b"a:guess", b"a:sesame"))
    upload = {"method": "PUT", "path": "/_stcore/upload_file/a/b"}
    hosts = ("localhost:1", "[::1]", "evil.example", "localhost.evil.example")
    assert [status(app, Host=host, **right) for host in hosts] == [200, 200, 403, 403]
    assert status(app, Origin="http://evil.example", **right) == 403
    assert status(app, **upload, **right, Content_Length="1100000000") == 413
    assert status(app) == 401  # on loopback too

    started = time.monotonic()
    with ThreadPoolExecutor(3) as guessers:
        assert list(guessers.map(lambda _: status(app, **wrong), range(3))) == [401] * 3
    assert time.monotonic() - started >= 3

    visitor = {"X_Forwarded_For": "127.0.0.2", "Host": "demo.example"}
    assert [
        status(app, **visitor, **credentials) for credentials in ({}, wrong, {"Cookie": "gneiss_pass=1"}, right)
    ] == [401, 401, 401, 200]
    assert status(app, **upload, **visitor, **right, Content_Length="210000000") == 413
    with (
        proxy_to(app.port) as port,
        app.context.browser.new_context(http_credentials={"username": "a", "password": "sesame"}) as context,
    ):
        page = context.new_page()
        page.goto(f"http://127.0.0.1:{port}/tune")
        expect(page.locator(".st-key-headline")).to_contain_text("of 432 documents")


HOSTILE = "<img src=//127.0.0.2>![a](//127.0.0.2) :red[b] :material/bolt: $x$ ';--`*c*`"


def test_hostile_text_stays_text_on_every_page(app, tmp_path):
    file = tmp_path / f"{HOSTILE.replace('/', '')}.csv"
    rows = {
        "text": [f"{HOSTILE} {n}" for n in range(9)],
        "url": HOSTILE,
        HOSTILE: range(9),
        f"{HOSTILE}2": "${datum.x}",
    }
    pd.DataFrame(rows).to_csv(file, index=False)
    gneiss("sample", file, "--name", HOSTILE, "--models", "starter")
    page = app.open("tune")
    app.tab("Rule")
    app.click("Add gate")
    app.click("Save")
    app.enter("Name", HOSTILE)
    visits = {
        "Overview": [],
        "Samples": [],
        "Compare": ["A against B", "The mix"],
        "Documents": ["Label"],
        "Export": ["SQL", "datatrove"],
    }
    for title, tabs in visits.items():
        app.link(title).click()
        for tab in [None, *tabs]:
            app.tab(tab) if tab else app.settle()
            main = page.get_by_test_id("stMain")
            shown = main.inner_text().replace("\u2060", "") + " ".join(
                box.input_value() for box in main.locator("input").all()
            )
            assert HOSTILE in shown, (title, tab)
            expect(
                main.locator("img, .katex, [data-testid=stAlertContentError], [data-testid=stException]")
            ).to_have_count(0)
            expect(main.get_by_text("bolt", exact=True)).to_have_count(0)
    app.open(f"tune?{urlencode({'sample': HOSTILE[::-1], 'rule': HOSTILE, 'unit': HOSTILE})}")
    expect(page.get_by_test_id("stAlertContentError")).to_contain_text("could not be used")
    expect(app.part("headline")).to_contain_text("of 9 documents")


def test_one_damaged_item_does_not_stop_the_app(app, home):
    shutil.copytree(ROOT / "tests/stored/format-1", home)
    for pattern in (
        "labels/*.json",
        "settings/*.json",
        "models/official/*/models.json",
        "models/added/*/vocabulary.npy",
    ):
        next(home.glob(pattern)).write_text("{")
    page = app.open("compare?sample=Stored")
    expect(page.get_by_text("the starter models are in use")).to_be_visible()
    expect(page.get_by_text("is not a valid setting")).to_be_visible()
    expect(page.get_by_text("is not a valid file of labels")).to_be_visible()
    expect(app.part("retention")).to_contain_text("DCLM-Baseline")
    app.go("Models")
    app.click("Remove the official models")
    app.click("Remove them")
    app.part("remove_legal").get_by_text("Remove").first.click()
    app.click("Yes, remove legal")
    expect(page.get_by_test_id("stAlertContentError")).to_have_count(0)


def test_the_keyboard_alone(app):
    page = app.open()

    def tab_to(name):
        for _ in range(80):
            page.keyboard.press("Tab")
            focused = page.locator(":focus")
            described = focused.first.aria_snapshot() if focused.count() else ""
            if name in described and described.count("\n") < 4:  # a control, and not a region that holds it
                return
        pytest.fail(f"Tab never reaches {name}")

    def press(key):
        page.keyboard.press(key)
        app.settle()

    tab_to("Tune")
    press("Enter")
    before = app.part("headline").inner_text()
    tab_to('slider "DCLM')
    press("End")
    expect(app.part("headline")).not_to_have_text(before)
    tab_to("Sweep")
    for key in ("ArrowRight", "ArrowRight", "Enter"):
        press(key)
    tab_to("Apply")
    press("Enter")
    expect(app.part("headline")).to_contain_text("40.")
    tab_to("Save")
    press("Enter")
    tab_to('textbox "Name')
    page.keyboard.type("By keyboard")
    press("Enter")
    expect(page).to_have_url(re.compile("setting=By.{1,3}keyboard"))
    tab_to("Read dropped")
    press("Enter")
    expect(page.get_by_text("Dropped by By keyboard").first).to_be_visible()
    expect(app.part("reading")).to_be_visible()
    first = app.part("reading").inner_text()
    press("j")
    expect(app.part("reading")).not_to_have_text(first, use_inner_text=True)
    press("k")
    expect(app.part("reading")).to_have_text(first, use_inner_text=True)

    app.open()
    tab_to("Read documents")
    for key in ("Enter", "ArrowDown", "Enter"):
        press(key)
    expect(page.get_by_role("button", name="Rescued by Quality")).to_be_visible()
