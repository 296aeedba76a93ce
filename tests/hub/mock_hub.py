"""A mock Hugging Face Hub on loopback, which serves the requests of `huggingface_hub` and `datasets`."""

import base64
import hashlib
import json
import re
import struct
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

TOKEN = "mock-token"


@dataclass
class Repository:
    private: bool = False
    gated: bool = False
    forbidden: bool = False
    xet: bool = False
    license: str | None = None
    commits: dict[str, dict[str, bytes]] = field(default_factory=dict)
    refs: dict[str, str] = field(default_factory=dict)

    @property
    def files(self) -> dict[str, bytes]:
        return self.commits[self.refs["main"]]

    def add_commit(self, files: dict[str, bytes]) -> str:
        sha = hashlib.sha1(f"{id(self)} {len(self.commits)}".encode()).hexdigest()
        self.commits[sha] = {**(self.files if self.commits else {}), **files}
        self.refs["main"] = sha
        return sha


class MockHub(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repositories: dict[tuple[str, str], Repository] = {}
        self.blobs: dict[str, bytes] = {}
        self.reset()

    def reset(self) -> None:
        self.is_offline = False  # every connection is dropped
        self.interrupted_files: set[str] = set()  # downloads of these files are dropped
        self.xet_status = 200  # of the Xet storage service; 0 drops the connection
        self.paths: list[str] = []
        self.request_count = 0
        self.downloads: list[str] = []  # the files that were sent in full, except README.md

    def add_repository(
        self, repository_type: str, name: str, files: dict[str, bytes], **options
    ) -> Repository:
        repository = self.repositories[repository_type, name] = Repository(**options)
        repository.add_commit(files)
        return repository


class _HttpError(Exception):
    def __init__(self, status: int, code: str, commit: str = "") -> None:
        self.status = status
        self.headers = {"X-Error-Code": code, "X-Error-Message": code, "X-Repo-Commit": commit}


_REPOSITORY_PATTERN = r"([^/]+/[^/]+)"
_ROUTES = {
    r"/api/repos/create": "create_repository",
    r"/api/validate-yaml": "validate_card",
    rf"/api/(model|dataset)s/{_REPOSITORY_PATTERN}(?:/revision/([^/]+))?": "get_info",
    rf"/api/(model|dataset)s/{_REPOSITORY_PATTERN}/tree/([^/]+)/?(.*)": "list_tree",
    rf"/api/(model|dataset)s/{_REPOSITORY_PATTERN}/paths-info/([^/]+)": "get_paths_info",
    rf"/api/(model|dataset)s/{_REPOSITORY_PATTERN}/auth-check": "check_access",
    rf"/api/models/{_REPOSITORY_PATTERN}/settings": "update_settings",
    rf"/api/models/{_REPOSITORY_PATTERN}/preupload/main": "prepare_upload",
    rf"/api/models/{_REPOSITORY_PATTERN}/commit/main": "create_commit",
    rf"/{_REPOSITORY_PATTERN}\.git/info/lfs/objects/batch": "create_lfs_batch",
    rf"/api/(?:model|dataset)s/{_REPOSITORY_PATTERN}/xet-(?:read|write)-token/[^/]+": "get_xet_token",
    r"/xet/(.+)": "serve_xet_storage",
    r"/large/(\w+)": "upload_lfs_object",
    rf"/(datasets/)?{_REPOSITORY_PATTERN}/resolve/([^/]+)/(.+)": "download_file",
}


class _Handler(BaseHTTPRequestHandler):
    server: MockHub

    def log_message(self, *_) -> None:
        pass

    def handle_request(self) -> None:
        self.server.request_count += 1
        self.server.paths.append(self.path)
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.server.is_offline:
            return
        try:
            for pattern, method in _ROUTES.items():
                if match := re.fullmatch(pattern, urlsplit(self.path).path):
                    return getattr(self, method)(*(unquote(group or "") for group in match.groups()))
            raise _HttpError(404, "NoSuchRoute")
        except _HttpError as error:
            self.send_bytes(b"{}", error.status, error.headers)

    do_GET = do_HEAD = do_POST = do_PUT = handle_request

    def send_bytes(self, content: bytes, status: int = 200, headers: dict[str, str] | None = None) -> None:
        self.send_response(status)
        for key, value in {"Content-Length": str(len(content)), **(headers or {})}.items():
            self.send_header(key, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    def send_json(self, value, status: int = 200) -> None:
        self.send_bytes(json.dumps(value).encode(), status, {"Content-Type": "application/json"})

    @property
    def is_authenticated(self) -> bool:
        return self.headers.get("Authorization") == f"Bearer {TOKEN}"

    def find_repository(self, repository_type: str, name: str, revision: str = "") -> tuple[Repository, str]:
        repository = self.server.repositories.get((repository_type, name))
        if repository is None or (repository.private and not self.is_authenticated):
            raise _HttpError(404 if self.is_authenticated else 401, "RepoNotFound")
        if repository.forbidden:
            raise _HttpError(403, "Forbidden")
        sha = repository.refs.get(revision or "main", revision)
        if sha not in repository.commits:
            raise _HttpError(404, "RevisionNotFound")
        return repository, sha

    def get_info(self, repository_type: str, name: str, revision: str) -> None:
        repository, sha = self.find_repository(repository_type, name, revision)
        siblings = [{"rfilename": path} for path in repository.commits[sha]]
        card = {"license": repository.license}
        access = {"private": repository.private, "gated": repository.gated and "manual"}
        self.send_json({"id": name, "sha": sha, "cardData": card, "siblings": siblings, **access})

    def check_access(self, repository_type: str, name: str) -> None:
        if self.find_repository(repository_type, name)[0].gated:
            raise _HttpError(401, "GatedRepo")
        self.send_json({})

    def list_entries(self, repository_type: str, name: str, revision: str) -> list[dict]:
        repository, sha = self.find_repository(repository_type, name, revision)
        files = repository.commits[sha]
        directories = {path[: slash.start()] for path in files for slash in re.finditer("/", path)}
        return [{"type": "directory", "path": path, "oid": sha} for path in sorted(directories)] + [
            {"type": "file", "path": path, "size": len(files[path]), "oid": sha} for path in sorted(files)
        ]

    def list_tree(self, repository_type: str, name: str, revision: str, directory: str) -> None:
        recursive = "recursive=true" in self.path.lower()
        path_pattern = re.escape(f"{directory}/" if directory else "") + (".+" if recursive else "[^/]+")
        entries = [
            entry
            for entry in self.list_entries(repository_type, name, revision)
            if re.fullmatch(path_pattern, entry["path"])
        ]
        if directory and not entries:
            raise _HttpError(404, "EntryNotFound")
        self.send_json(entries)

    def get_paths_info(self, repository_type: str, name: str, revision: str) -> None:
        paths = parse_qs(self.body.decode()).get("paths", [])
        self.send_json(
            [entry for entry in self.list_entries(repository_type, name, revision) if entry["path"] in paths]
        )

    def download_file(self, datasets: str, name: str, revision: str, path: str) -> None:
        repository, sha = self.find_repository("dataset" if datasets else "model", name, revision)
        if repository.gated:
            raise _HttpError(401, "GatedRepo")
        if (content := repository.commits[sha].get(path)) is None:
            raise _HttpError(404, "EntryNotFound", sha)
        headers = {"X-Repo-Commit": sha, "ETag": f'"{hashlib.sha256(content).hexdigest()}"'}
        if repository.xet and path != "README.md":
            self.server.blobs[xet_hash := hashlib.sha256(content).hexdigest()] = content
            headers["X-Xet-Hash"] = xet_hash
            headers["X-Xet-Refresh-Route"] = f"{self.server.url}/api/models/{name}/xet-read-token/{sha}"
        if self.command == "GET" and path in self.server.interrupted_files:
            return
        if span := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")):
            return self.send_bytes(content[int(span[1]) : int(span[2] or len(content)) + 1], 206, headers)
        if self.command == "GET" and path != "README.md":
            self.server.downloads.append(path)
        self.send_bytes(content, 200, headers)

    def get_xet_token(self, name: str) -> None:
        url, expiration = f"{self.server.url}/xet", 2**32
        headers = {
            "X-Xet-Cas-Url": url,
            "X-Xet-Access-Token": TOKEN,
            "X-Xet-Token-Expiration": str(expiration),
        }
        self.send_bytes(
            json.dumps({"casUrl": url, "accessToken": TOKEN, "exp": expiration}).encode(), 200, headers
        )

    def serve_xet_storage(self, route: str) -> None:
        """Downloads only. Each file is one xorb of uncompressed chunks."""
        if not self.server.xet_status:
            return
        if self.server.xet_status != 200:
            raise _HttpError(self.server.xet_status, "XetFailure")
        xet_hash = route.rpartition("/")[2]
        if (content := self.server.blobs.get(xet_hash)) is None or route.startswith("v2/"):
            raise _HttpError(404, "NoSuchRoute")
        chunks = [content[start : start + 2**16] for start in range(0, len(content), 2**16)]
        xorb = b"".join(struct.pack("<II", len(chunk) << 8, len(chunk) << 8) + chunk for chunk in chunks)
        if route.startswith("xorb/"):
            return self.send_bytes(xorb, 206)
        if int(re.findall(r"\d+", self.headers.get("Range", "0"))[0]) >= len(content):
            raise _HttpError(416, "RangeNotSatisfiable")
        span = {"start": 0, "end": len(chunks)}
        terms = [{"hash": xet_hash, "unpacked_length": len(content), "range": span}]
        url, url_range = f"{self.server.url}/xet/xorb/{xet_hash}", {"start": 0, "end": len(xorb) - 1}
        fetch_info = {xet_hash: [{"range": span, "url": url, "url_range": url_range}]}
        self.send_json({"offset_into_first_range": 0, "terms": terms, "fetch_info": fetch_info})

    def create_repository(self) -> None:
        if not self.is_authenticated:
            raise _HttpError(401, "Invalid credentials in Authorization header")
        request = json.loads(self.body)
        name = f"{request['organization']}/{request['name']}"
        exists = ("model", name) in self.server.repositories
        if not exists:
            self.server.add_repository("model", name, {".gitattributes": b""}, private=_is_private(request))
        self.send_json({"url": f"{self.server.url}/{name}"}, 409 if exists else 200)

    def update_settings(self, name: str) -> None:
        self.find_repository("model", name)[0].private = _is_private(json.loads(self.body))
        self.send_json({})

    def validate_card(self) -> None:
        self.send_json({})

    def prepare_upload(self, name: str) -> None:
        files = json.loads(self.body)["files"]
        for file in files:
            file.update(uploadMode="regular" if file["path"].endswith(".md") else "lfs", shouldIgnore=False)
        self.send_json({"files": files})

    def create_lfs_batch(self, name: str) -> None:
        objects = json.loads(self.body)["objects"]
        for item in objects:
            item["actions"] = {"upload": {"href": f"{self.server.url}/large/{item['oid']}"}}
        self.send_json({"objects": objects})

    def upload_lfs_object(self, oid: str) -> None:
        self.server.blobs[oid] = self.body
        self.send_json({})

    def create_commit(self, name: str) -> None:
        files = {}
        for line in map(json.loads, self.body.splitlines()):
            if line["key"] == "file":
                files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
            elif line["key"] == "lfsFile":
                files[line["value"]["path"]] = self.server.blobs[line["value"]["oid"]]
        sha = self.find_repository("model", name)[0].add_commit(files)
        self.send_json({"commitUrl": f"{self.server.url}/{name}/commit/{sha}", "commitOid": sha})


def _is_private(request: dict) -> bool:
    return request.get("visibility") == "private" or bool(request.get("private"))
