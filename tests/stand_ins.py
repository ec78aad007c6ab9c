"""Stand-ins for cloud services, as behaviours of servers.Server. Each refuses what its service is
documented or reported to refuse. None of them has been compared with the service itself."""

import base64
import datetime
import hashlib
import json
import re
import urllib.parse
from pathlib import Path

from kit import write


def signer(request):
    """The access key and the region that a request was signed for."""
    found = re.search(r"Credential=(\w+)/\d+/([\w-]+)/s3/", request.headers["Authorization"] or "")
    return found and found.groups()


def keys_json(number, seconds, token="SessionToken"):
    zone = datetime.timezone(datetime.timedelta(hours=-7))
    expires = datetime.datetime.now(zone) + datetime.timedelta(seconds=seconds)
    keys = {"AccessKeyId": f"K{number}", "SecretAccessKey": f"hunter{number}", token: "T"}
    return json.dumps({"Version": 1, **keys, "Expiration": expires.isoformat()})


def error(request, status, code):
    return request.reply(status, f"<Error><Code>{code}</Code></Error>")


def has_checksum(request):
    return (
        request.headers["Content-MD5"]
        == base64.b64encode(hashlib.md5(request.body).digest()).decode()
    )


def files_under(folder, prefix=""):
    names = (str(path.relative_to(folder)) for path in Path(folder).rglob("*") if path.is_file())
    return sorted(name for name in names if name.startswith(prefix))


class Hub:
    """Serves the folder b as every repository, through links to `cdn`. A link that was asked for
    with a Range is good for that range alone. Offsets are small, so the Hub serves them itself."""

    def __init__(self, server, cdn):
        self.cdn, self.resolves, self.generation = cdn, [], 0
        server.behave, cdn.behave = self.answer, self.answer_link

    def answer(self, request):
        if request.name.startswith("api/"):
            return self.list(request)
        name = re.sub(r".*/resolve/(main/)?", "b/", request.name)
        if not name.endswith(".tar"):
            return request.serve(name)
        self.resolves.append(name)
        signed = {"range": request.headers["Range"] or "", "generation": self.generation}
        link = f"{self.cdn.url}/{urllib.parse.quote(name)}?{urllib.parse.urlencode(signed)}"
        return request.reply(302, headers={"Location": link})

    def answer_link(self, request):
        is_valid = request.query["range"] in ("", request.headers["Range"])
        is_fresh = request.query["generation"] == str(self.generation)
        return request.serve() if is_valid and is_fresh else request.reply(403)

    def list(self, request):
        """Two entries to a page."""
        prefix = re.sub(r".*/tree(/main)?/?", "", request.name)
        entries = [{"type": "directory", "path": "folder.tar"}]
        entries += [{"type": "file", "path": name} for name in files_under("b", prefix)]
        at = int(request.query.get("cursor", 0))
        link = f'<{request.server.url}/{request.name}?cursor={at + 2}>; rel="next"'
        headers = {"Link": link if at + 2 < len(entries) else None}
        return request.reply(200, json.dumps(entries[at : at + 2]), headers)


class Azure:
    """Each folder is a container. It takes the SAS with `signature`, or the bearer token "good"."""

    def __init__(self, server):
        self.signature, self.blocks, self.metadata = "one+", {}, {}
        server.behave = self.answer

    @property
    def sas(self):
        signature = urllib.parse.quote(self.signature)
        return f"sv=2022-11-02&sr=c&sp=rwl&se=2030-01-0{len(self.signature)}&sig={signature}"

    def answer(self, request):
        has_token = request.headers["Authorization"] == "Bearer good"
        if "sig" in request.query and request.query["sig"] != self.signature:
            return error(request, 403, "AuthenticationFailed")
        if "sig" not in request.query and not (has_token and request.headers["x-ms-version"]):
            return error(request, 409, "PublicAccessNotPermitted")
        if request.query.get("comp") == "list":
            return self.list(request)
        return self.put(request) if request.command == "PUT" else request.serve()

    def list(self, request):
        """Two blobs to a page."""
        if request.query["restype"] != "container" or "/" in request.name:
            return error(request, 400, "InvalidUri")
        names = files_under(request.name, request.query["prefix"])
        at = int(request.query.get("marker", 0))
        blobs = "".join(f"<Blob><Name>{name}</Name></Blob>" for name in names[at : at + 2])
        marker = at + 2 if at + 2 < len(names) else ""
        body = f"<Blobs>{blobs}</Blobs><NextMarker>{marker}</NextMarker>"
        return request.reply(
            200, f'\ufeff<?xml version="1.0"?><EnumerationResults>{body}</EnumerationResults>'
        )

    def put(self, request):
        if not has_checksum(request):
            return error(request, 400, "Md5Mismatch")
        data, operation = request.body, request.query.get("comp")
        if operation == "block":
            self.blocks[base64.b64decode(request.query["blockid"], validate=True)] = data
            return request.reply(201)
        if operation == "blocklist":
            names = re.findall(rb"<Latest>(.*?)</Latest>", data)
            data = b"".join(self.blocks[base64.b64decode(name)] for name in names)
        elif request.headers["x-ms-blob-type"] != "BlockBlob":
            return error(request, 400, "MissingRequiredHeader")
        write(request.name, data)
        self.metadata = {k: v for k, v in request.headers.items() if k.startswith("x-ms-meta-")}
        return request.reply(201)
