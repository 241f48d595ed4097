"""The parts of the Hugging Face Hub's protocol that a push and a download use, on the loopback address."""

import base64
import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

TOKEN = "hf_test"


def digest(content):
    return hashlib.sha1(content).hexdigest()


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repositories = {}  # each has its files by name
        self.private = set()

    def commit_of(self, repository):
        return digest(repr(self.repositories[repository]).encode())


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        hub = self.server
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self.answer({"error": "Invalid username or password."}, 401)
        if self.path == "/api/validate-yaml":
            return self.answer({})
        if self.path == "/api/repos/create":
            asked = json.loads(body)
            repository = f"{asked['organization']}/{asked['name']}"
            if repository in hub.repositories:
                return self.answer({"url": f"{hub.url}/{repository}"}, 409)
            hub.repositories[repository] = {".gitattributes": b"\n"}
            hub.private |= {repository} if asked["visibility"] == "private" else set()
            return self.answer({"url": f"{hub.url}/{repository}"})
        repository, action = re.fullmatch(r"/api/models/(.*)/(preupload|commit)/main", self.path).groups()
        if action == "preupload":
            files = json.loads(body)["files"]
            return self.answer({"files": [file | {"uploadMode": "regular", "shouldIgnore": False} for file in files]})
        for line in map(json.loads, body.splitlines()):
            if line["key"] == "file":
                hub.repositories[repository][line["value"]["path"]] = base64.b64decode(line["value"]["content"])
            elif line["key"] == "deletedFile":
                del hub.repositories[repository][line["value"]["path"]]
        commit = hub.commit_of(repository)
        return self.answer({"commitUrl": f"{hub.url}/{repository}/commit/{commit}", "commitOid": commit})

    def do_GET(self):
        hub = self.server
        match = re.fullmatch(
            r"(?:/api/models)?/([^/]+/[^/]+)(?:/(\w+)/[^/]+/?(.*))?", unquote(urlsplit(self.path).path)
        )
        if not match or match[1] not in hub.repositories:
            return self.answer({"error": "Repository not found"}, 404, **{"X-Error-Code": "RepoNotFound"})
        repository, action, name = match.groups()
        files = hub.repositories[repository]
        commit = hub.commit_of(repository)
        if action == "resolve":
            return self.answer(files[name], **{"ETag": f'"{digest(files[name])}"', "X-Repo-Commit": commit})
        if action == "tree":
            return self.answer(
                [{"type": "file", "path": name, "size": len(data), "oid": digest(data)} for name, data in files.items()]
            )
        siblings = [{"rfilename": name} for name in files]
        return self.answer(
            {"id": repository, "sha": commit, "private": repository in hub.private, "siblings": siblings}
        )

    def do_HEAD(self):
        self.do_GET()

    def answer(self, content, status=200, **headers):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(content), "Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    def log_message(self, *arguments):
        pass
