"""A stand-in for the Hugging Face Hub on loopback. The real client talks to it."""

import hashlib
import json
import re
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import PurePosixPath
from urllib.parse import parse_qs, unquote, urlsplit

COMMIT = "c0ffee" * 6 + "c0de"
PAGE = 3  # entries of a listing


class Hub(ThreadingHTTPServer):
    def __init__(self, cache):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files = {}  # by "datasets/owner/name" or "owner/name", then by path
        self.later_files = {}  # by path: what a branch holds once it has been listed, unlike COMMIT
        self.refusals = {}  # a repository's status for everyone
        self.tokens = {}  # the token that a gated repository wants
        self.corrupt = set()
        self.is_a_mirror = False  # which sends files itself, with an ETag that is no checksum
        self.has_listings = True
        self.revisions = {}  # by branch or tag, then by path: the files that differ from the default branch
        self.git_files = set()  # the paths that are not in LFS
        self.limited = 0  # so many more transfers are refused for the rate
        self.requests = 0
        self.sent = []  # (path, first byte, length) of each transfer
        self.stall_after = None
        self.stalled, self.release = threading.Event(), threading.Event()
        self.environment = {
            "HF_ENDPOINT": f"http://127.0.0.1:{self.server_port}",
            "HF_HOME": str(cache),
            "HF_HUB_CACHE": str(cache / "hub"),
            "HF_TOKEN": "",
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_ETAG_TIMEOUT": "60",
            "NO_PROXY": "127.0.0.1,localhost",
        }
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def bytes_sent(self):
        return sum(length for _, _, length in self.sent)


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def do_GET(self):
        url = urlsplit(self.path)
        match = re.fullmatch(
            r"/(api/|cdn/)?(?:models/)?((?:datasets/)?[^/]+/[^/]+)(?:/(tree|resolve|revision)/([^/]+)/?(.*))?", url.path
        )
        service, repository, action, revision, path = map(unquote, match.groups("")) if match else ("",) * 5
        hub, token = self.server, self.server.tokens.get(repository)
        hub.requests += 1
        if repository and repository.endswith("/old-name"):
            return self.reply(307, Location=self.path.replace("/old-name", "/new-name"))
        if repository in hub.refusals:
            return self.reply(hub.refusals[repository], X_Error_Message="Ask your administrator")
        if repository not in hub.files:
            return self.reply(401, X_Error_Code="RepoNotFound")
        if token and service != "cdn/" and self.headers["Authorization"] != f"Bearer {token}":
            return self.reply(403 if self.headers["Authorization"] else 401, X_Error_Code="GatedRepo")
        commits = {hashlib.sha1(name.encode()).hexdigest(): name for name in hub.revisions}
        commit = next((key for key, name in commits.items() if revision in (key, name)), COMMIT)
        if commits and commit == COMMIT and revision not in ("", "main", COMMIT):
            return self.reply(404, X_Error_Code="RevisionNotFound")
        files = hub.files[repository] | hub.revisions.get(commits.get(commit), {})
        if action == "tree" and not hub.has_listings:
            return self.reply(404)
        if action == "tree":
            return self.tree(files, path, parse_qs(url.query).get("recursive", [""])[0].lower() == "true")
        if service == "api/":
            return self.reply(200, json.dumps({"id": repository.removeprefix("datasets/"), "sha": COMMIT}).encode())
        files = files if COMMIT in url.path else files | hub.later_files
        if path not in files:
            return self.reply(404, X_Error_Code="EntryNotFound")
        if hub.limited and self.command == "GET":
            hub.limited -= 1
            return self.reply(
                429, RateLimit='"resolvers";r=0;t=0', RateLimit_Policy='"fixed window";"resolvers";q=3000;w=300'
            )
        if service == "cdn/" or hub.is_a_mirror:
            return self.transfer(path, files[path], commit)
        # Like the real hub, it sends large files from another host.
        return self.reply(
            302,
            Location=f"http://localhost:{hub.server_port}/cdn{url.path}",
            X_Repo_Commit=commit,
            X_Linked_Etag=f'"{self.compute_checksum(path, files[path])}"',
            X_Linked_Size=len(files[path]),
        )

    do_HEAD = do_GET

    def compute_checksum(self, path, content):
        if path in self.server.git_files:
            return hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest()
        return hashlib.sha256(content).hexdigest()

    def describe_file(self, path, content):
        entry = {"size": len(content), "oid": self.compute_checksum(path, content)}
        if path not in self.server.git_files:
            entry = {"size": len(content), "lfs": entry | {"pointerSize": 130}}
        return {"type": "file", **entry}

    def tree(self, files, folder, recursive):
        entries = {str(p): {"type": "directory"} for path in files for p in PurePosixPath(path).parents[:-1]}
        entries |= {path: self.describe_file(path, content) for path, content in files.items()}
        listed = [
            {"path": path, "oid": COMMIT, **entry}
            for path, entry in entries.items()
            if PurePosixPath(folder) in PurePosixPath(path).parents[: None if recursive else 1]
        ]
        if not listed:
            return self.reply(404, X_Error_Code="EntryNotFound")
        address, _, cursor = self.path.partition("&cursor=")
        end = int(cursor or 0) + PAGE
        link = {"Link": f'<http://{self.headers["Host"]}{address}&cursor={end}>; rel="next"'} if listed[end:] else {}
        return self.reply(200, json.dumps(listed[end - PAGE : end]).encode(), **link)

    def transfer(self, path, content, commit):
        hub = self.server
        first, last = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers["Range"] or "bytes=0-").groups()
        body = content[int(first) : int(last) + 1 if last else None]
        if path in hub.corrupt:
            body = body[:-1] + bytes([body[-1] ^ 1])
        if self.command == "GET":
            hub.sent.append((path, int(first), len(body)))
        span = {"Content_Range": f"bytes {first}-{int(first) + len(body) - 1}/{len(content)}"}
        status, headers = (206, span) if self.headers["Range"] else (200, {})
        headers |= {"ETag": f'"{"0" * 64}"', "X_Repo_Commit": commit} if hub.is_a_mirror else {}
        with suppress(ConnectionError):
            self.reply(status, body[: hub.stall_after], Content_Length=len(body), **headers)
        if hub.stall_after and self.command == "GET":
            hub.stalled.set()
            hub.release.wait(60)
