"""A remote input is known by its host and path, and never by its password."""

import json
import re
import subprocess
import sys
from contextlib import ExitStack
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gneiss_core.base.urls import redact_secrets, redact_url
from tests.command import free_port, gneiss
from tests.documents.test_finding import LINES, STARTER, folder_of

PASSWORD = "s3cr3t"


@given(st.sampled_from(["ftp", "sftp", "smb", "https"]), st.text("xyz:@/#%!", min_size=1), st.booleans())
def test_redact_url_removes_any_password(scheme, password, is_escaped):
    password = f"q{password}q"
    url = f"{scheme}://me:{quote(password, safe='') if is_escaped else password}@host:21/dir/a.jsonl"
    if "@" not in password or "/" not in password or is_escaped:  # Otherwise it is also a URL of another host.
        assert redact_url(url) == f"{scheme}://host:21/dir/a.jsonl"
        assert "q" not in redact_secrets(f"Login {password} failed at {url}", url)


@pytest.mark.parametrize("url", ["hf://datasets/a/b@main/c", "abfs://box@account/a", "ftp://host:21/a@b", "/tmp/a?b"])
def test_redact_url_keeps_a_url_without_password(url):
    assert redact_url(url) == url


def test_redact_url_removes_a_web_token_and_query():
    assert redact_url("https://token@host/a b.jsonl?signature=1") == "https://host/a b.jsonl"
    assert redact_secrets("GET 'https://host/a?signature=1' failed") == "GET 'https://host/a' failed"


@pytest.fixture
def start_ftp_server(tmp_path):
    with ExitStack() as stack:

        def start(name, files):
            options = ["-i", "127.0.0.1", "-p", str(port := free_port()), "-u", "me", "-P", PASSWORD, "-w"]
            command = [sys.executable, "-m", "pyftpdlib", *options, "-d", folder_of(tmp_path / name, files)]
            log = tmp_path / f"{name}.log"
            server = stack.enter_context(subprocess.Popen(command, stderr=stack.enter_context(log.open("w"))))
            stack.callback(server.kill)
            while "starting FTP server" not in log.read_text():
                assert server.poll() is None, log.read_text()
            return f"ftp://me:{PASSWORD}@127.0.0.1:{port}"

        yield start


@pytest.mark.slow
def test_same_path_on_two_servers_is_two_inputs_and_no_password_is_shown(start_ftp_server, tmp_path):
    first, second = (start_ftp_server(name, {"in/a.jsonl": LINES}) for name in ("first", "second"))
    command = ("filter", f"{first}/in", f"{second}/in/a.jsonl", *STARTER, "-o")
    messages = gneiss(*command, tmp_path / "out").stderr
    assert "Read 10 rows" in messages
    messages += gneiss(*command, f"{first}/in", status=1).stderr
    assert "/in already holds other files" in messages
    for url in (f"{first}/absent", f"{first.replace('me:', 'you:')}/in", f"ftp://me:{PASSWORD}/x@127.0.0.1:1/a"):
        messages += gneiss("score", url, *STARTER, status=1).stderr
    assert PASSWORD not in messages + "".join(path.read_text() for path in tmp_path.glob("out/**/*.json"))


@pytest.mark.slow
def test_job_whose_receipts_have_no_host_continues(start_ftp_server, tmp_path):
    command = ("filter", f"{start_ftp_server('first', {'in/a.jsonl': LINES})}/in", *STARTER, "-o", tmp_path / "out")
    gneiss(*command)
    (receipts,) = tmp_path.glob("out/.gneiss/receipts/*")
    receipts.write_text(re.sub(r"ftp://[^/]+", "ftp://", receipts.read_text()))
    assert json.loads(receipts.read_text())["shards"][0]["input"] == "ftp:///in/a.jsonl"
    assert "Read 5 rows" in gneiss(*command).stderr
