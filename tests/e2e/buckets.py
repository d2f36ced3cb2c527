"""Buckets on the tests' S3 server, as an outside client sees them."""

import hashlib
import hmac
import http.client
import uuid
from datetime import UTC, datetime
from urllib.parse import quote, urlsplit
from xml.etree import ElementTree

ACCESS_KEY, SECRET_KEY = "tailrace", "tailrace-secret"
SCOPE = ("us-east-1", "s3", "aws4_request")


class Bucket:
    def __init__(self, server, name=None):
        self.name = name or f"test-{uuid.uuid4().hex[:12]}"
        self.resource = {
            "type": "s3",
            "endpoint": server.url,
            "access_key_id": ACCESS_KEY,
            "secret_access_key": {"env": "S3_SECRET"},
        }
        self._host = urlsplit(server.url).netloc

    def path(self, key):
        return f"s3://{self.name}/{key}"

    def create(self):
        self._call("PUT", "")
        return self

    def put(self, key, content):
        self._call("PUT", key, body=content)

    def delete(self, key):
        self._call("DELETE", key)

    def listing(self, prefix=""):
        keys, query = [], {"list-type": "2", "prefix": prefix}
        while True:
            page = ElementTree.fromstring(self._call("GET", "", query))
            keys += [key.text for key in page.iterfind("{*}Contents/{*}Key")]
            if page.findtext("{*}IsTruncated") != "true":
                return [key for key in keys if not key.endswith("/")]
            query["continuation-token"] = page.findtext("{*}NextContinuationToken")

    def download(self, folder, prefix=""):
        """Fetches each finished object that `folder` lacks, under its key."""
        for key in self.listing(prefix):
            if "/." not in f"/{key}" and not (file := folder / key).exists():
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(self._call("GET", key))
        return folder

    def _call(self, method, key, query=None, body=b""):
        """A request with Amazon's signature, version 4."""
        path = quote(f"/{self.name}/{key}".removesuffix("" if key else "/"))
        query = "&".join(f"{k}={quote(v, safe='')}" for k, v in sorted((query or {}).items()))
        now, digest = datetime.now(UTC).strftime("%Y%m%dT%H%M%SZ"), sha256(body)
        headers = {"host": self._host, "x-amz-content-sha256": digest, "x-amz-date": now}
        lines = "".join(f"{name}:{value}\n" for name, value in headers.items())
        names, scope = ";".join(headers), "/".join((now[:8], *SCOPE))
        request = "\n".join((method, path, query, lines, names, digest))
        signed = "\n".join(("AWS4-HMAC-SHA256", now, scope, sha256(request.encode())))
        signature = f"AWS4{SECRET_KEY}".encode()
        for part in (now[:8], *SCOPE, signed):
            signature = hmac.digest(signature, part.encode(), "sha256")
        headers["authorization"] = (
            f"AWS4-HMAC-SHA256 Credential={ACCESS_KEY}/{scope}, SignedHeaders={names}, "
            f"Signature={signature.hex()}"
        )
        connection = http.client.HTTPConnection(self._host, timeout=60)
        try:
            connection.request(method, f"{path}?{query}" if query else path, body, headers)
            response = connection.getresponse()
            answer = response.read()
        finally:
            connection.close()
        assert response.status < 300, f"{method} {path}: {response.status} {answer}"
        return answer


def sha256(content):
    return hashlib.sha256(content).hexdigest()
