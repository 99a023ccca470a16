"""The official client against a faulty endpoint on loopback."""

import json
import re
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
import pytest

from gneiss_core.training.judge import parse_score
from gneiss_core.training.judge_client import is_openai_endpoint
from tests.command import gneiss

KEY = "sk-very-secret"
CHUNKS = [
    {"type": "thinking", "thinking": [{"type": "text", "text": "Score: 1"}]},
    {"type": "text", "text": "Score: 4"},
]
BODIES = {
    "chunks": {"choices": [{"message": {"content": CHUNKS}}]},
    "error": {"error": {"code": 502, "message": "The provider is down"}},
    "interrupted": {"choices": [{"message": {"content": "Score: 1"}, "finish_reason": "error"}]},
}


class Endpoint(BaseHTTPRequestHandler):
    """A document reads `name: step, step, ...`. Each request takes its next step: a status, or the reply."""

    def log_message(self, *arguments):
        pass

    def do_POST(self):
        server = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        message = request["messages"][0]["content"]
        name, steps = re.search(r"<page>\n(\w+): (.*)\n", message).groups()
        step = steps.split(", ")[min(server.requests[name], steps.count(", "))]
        server.requests[name] += 1
        server.prompts.append(message)
        server.headers.append(str(self.headers))
        server.token_limits.append(request.get("max_tokens") or request.get("max_completion_tokens"))
        if name.startswith("together"):
            server.barrier.wait(20)
        status = (
            401
            if self.headers["Authorization"] != f"Bearer {KEY}"
            else int(step)
            if re.fullmatch(r"\d{3}", step)
            else 200
        )
        body = (
            {"choices": [{"message": {"content": step}}]}
            if status == 200
            else {"error": {"message": self.headers["Authorization"]}}
        )
        if name.startswith("strict") and (refused := request.keys() & {"max_tokens", "temperature"}):
            status, body = 400, {"error": {"message": f"Unsupported parameter: '{min(refused)}'"}}
        if name.startswith("thinking") and request["max_tokens"] < 1000:
            body = {"choices": [{"message": {"content": "Hmm, maybe Score: 2"}, "finish_reason": "length"}]}
        if status == 403:
            body = {"error": {"message": "Your input was flagged" if name.startswith("flagged") else "Forbidden"}}
        body = BODIES.get(step, body)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("retry-after-ms", "10")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


@pytest.fixture
def endpoint(home, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Endpoint) as server:
        server.requests, server.prompts, server.barrier = Counter(), [], threading.Barrier(4)
        server.headers, server.token_limits = [], []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()

        def judge(texts, *options, status=0, key=KEY, key_options=("--api-key-env", "JUDGE_KEY"), **environment):
            pd.DataFrame({"text": texts}).to_parquet(tmp_path / "in.parquet")
            address = ("--base-url", f"http://127.0.0.1:{server.server_port}/v1", "--model", "tiny")
            return gneiss(
                "judge",
                tmp_path / "in.parquet",
                "-o",
                tmp_path / "out.parquet",
                *address,
                *key_options,
                *options,
                status=status,
                JUDGE_KEY=key,
                **environment,
                NO_PROXY="127.0.0.1",
            ).stderr

        server.judge = judge
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("reply", "score"),
    [
        ("It explains well.\nScore: 4", 4),
        ("**Score:** 2/5.", 2),
        ("Score: 1 was too low.\nScore: 3\n", 3),
        (" 5 ", 5),
        ("Score: 4 (clear)", 4),
        ("<think>Score: 1?</think>Score: 2", 2),
        ('{"reason": "Its score: 1 is unfair.", "score": 3}', 3),
        ('```json\n{\n  "score": 4\n}\n```', 4),
        ('{"score": 3.5}', None),
        ("Score: [[2]]", 2),
        ("Score\uff1a2", 2),
        ("Educational score: 0", 0),
        ("**Educational score:** 3 points", 3),
        ("<think>It is thin, so maybe Score: 2", None),
        *(
            (reply, None)
            for reply in (
                "",
                "Score: 0",
                "Score: 10",
                "Score: 3.5",
                "Score: 3 or 4",
                "Score: 4/10",
                "Score: -2",
                "Score: N",
                "It has 3 parts.",
            )
        ),
    ],
)
def test_a_score_is_never_guessed(reply, score):
    assert parse_score(reply) == score


def test_faults_retries_and_reruns(endpoint, tmp_path, home):
    late = ", ".join(["503"] * 7 + ["Score: 1"])
    texts = [
        "a: Score: 5",
        "a: Score: 5",
        "b: 429, 429, 500, Score: 2",
        "c: I cannot say",
        "",
        f"d: {late}",
        "e: 400, Score: 3",
    ]
    messages = endpoint.judge(texts, status=1)
    assert "2 requests failed" in messages
    assert endpoint.requests == {"a": 1, "b": 4, "c": 1, "d": 7, "e": 1}
    assert pd.read_parquet(tmp_path / "out.parquet")["judge_score"].fillna(0).tolist() == [5, 5, 2, 0, 0, 0, 0]

    messages += endpoint.judge(texts)
    assert endpoint.requests == {"a": 1, "b": 4, "c": 1, "d": 8, "e": 2}
    rows = pd.read_parquet(tmp_path / "out.parquet")
    assert (rows["judge_score"].fillna(0).tolist(), rows["judge_source"][0]) == (
        [5, 5, 2, 0, 0, 1, 3],
        "model-labelled by tiny",
    )
    assert KEY not in messages
    assert not any(KEY.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_requests_run_together(endpoint):
    assert "Model-labelled 8 of 8" in endpoint.judge([f"together{n}: 3" for n in range(8)], "--concurrency", 4)


def test_a_wrong_key_stops_the_run_and_is_not_repeated(endpoint):
    messages = endpoint.judge([f"d{n}: 3" for n in range(200)], "--concurrency", 2, key="sk-wrong", status=1)
    assert ("JUDGE_KEY" in messages, "sk-wrong" in messages) == (True, False)
    assert endpoint.requests.total() <= 4


def test_a_prompt_of_ones_own(endpoint, tmp_path):
    endpoint.judge(["a: 3"])
    (tmp_path / "prompt.txt").write_text('Answer as {"x": 1}.\n<page>\n{text}\n')
    endpoint.judge(["a: 3"], "--prompt", tmp_path / "prompt.txt")
    assert endpoint.prompts[1] == 'Answer as {"x": 1}.\n<page>\na: 3\n'
    (tmp_path / "prompt.txt").write_text("No place for it")
    assert "must hold {text}" in endpoint.judge(["a: 3"], "--prompt", tmp_path / "prompt.txt", status=1)


@pytest.mark.parametrize("kind", ["strict", "thinking"])
def test_reasoning_models(endpoint, tmp_path, kind):
    endpoint.judge([f"{kind}{n}: Score: 4" for n in range(5)])
    assert pd.read_parquet(tmp_path / "out.parquet")["judge_score"].tolist() == [4] * 5
    assert set(endpoint.token_limits) <= {300, 8192}


def test_an_empty_reply_is_a_failure_and_is_asked_again(endpoint, tmp_path):
    assert "the reply was empty" in endpoint.judge(["a: , , Score: 3"], status=1)
    endpoint.judge(["a: , , Score: 3"])
    assert pd.read_parquet(tmp_path / "out.parquet")["judge_score"].tolist() == [3]


def test_documents_that_are_always_refused_do_not_stop_a_rerun(endpoint, tmp_path):
    texts = [f"d{n}: {400 if n % 2 else 3}" for n in range(60)]
    for last in ("a: 4", "b: 5"):
        assert "30 requests failed" in endpoint.judge([*texts, last], status=1)
        assert pd.read_parquet(tmp_path / "out.parquet")["judge_score"].iloc[-1] == int(last[-1])


def test_openai_credentials_go_only_to_openai_base_url(endpoint):
    secrets = {"OPENAI_API_KEY": KEY, "OPENAI_ORG_ID": "org-secret", "OPENAI_PROJECT_ID": "project-secret"}
    others = {"OPENAI_ADMIN_KEY": "admin-secret", "OPENAI_CUSTOM_HEADERS": "X-Token: secret\nauthorization: secret"}
    environment = secrets | others | {"OPENAI_BASE_URL": "http://127.0.0.1:1/v1"}
    assert "--api-key-env" in endpoint.judge(["a: 3"], status=1, key_options=(), **environment)
    assert "secret" not in endpoint.headers[0]
    endpoint.judge(["a: 3"], **environment)
    assert endpoint.headers[1].count("secret") == 1  # the key in JUDGE_KEY
    endpoint.judge(["b: 3"], key_options=(), **secrets, OPENAI_BASE_URL=f"http://127.0.0.1:{endpoint.server_port}")
    assert all(value in endpoint.headers[2] for value in secrets.values())
    messages = endpoint.judge(["c: 3"], status=1, key_options=("--api-key-env", KEY))
    assert ("unset or empty" in messages, KEY in messages) == (True, False)


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://API.openai.com:443/v1", True),
        ("https://eu.api.openai.com/v1", True),
        ("http://api.openai.com/v1", False),
        ("https://api.openai.com.a.example/v1", False),
        ("https://api.openai.com@a.example/v1", False),
    ],
)
def test_is_openai_endpoint_compares_origins(monkeypatch, url, expected):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    assert is_openai_endpoint(url) == expected


def test_errors_about_one_document_are_not_fatal_or_cached(endpoint, tmp_path):
    texts = ["flagged: 403", "a: chunks", "b: error, 2", "c: interrupted, 3", "d: 403, 5"]
    for failures, expected in (("4 requests", [0, 4, 0, 0, 0]), ("1 request", [0, 4, 2, 3, 5])):
        assert f"{failures} failed" in endpoint.judge(texts, "--concurrency", 1, status=1)
        assert pd.read_parquet(tmp_path / "out.parquet")["judge_score"].fillna(0).tolist() == expected
