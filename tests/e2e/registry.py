"""A stand-in for a schema registry, with the two calls that a reader makes."""

import json
import struct
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class Registry:
    def __init__(self):
        self.asked = []
        # The Authorization header that it insists on.
        self.login = None
        # The status and the body that it gives whatever is asked.
        self.trouble = None
        self._entries = {}
        registry = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                status, body = registry._answer(self.path, self.headers["Authorization"])
                self.send_response(status)
                self.end_headers()
                self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        url = f"http://127.0.0.1:{self._server.server_port}"
        self.resource = {"type": "schema_registry", "url": url}
        threading.Thread(target=self._server.serve_forever, args=[0.01]).start()

    def add(self, schema, language=None, references=None):
        """Returns what its records start with. `references` are schemas by name."""
        entry = self._entry(schema, language)
        for name, other in (references or {}).items():
            self._entries["subjects", name, "versions", "1"] = self._entry(other, language)
            entry.setdefault("references", []).append({"name": name, "subject": name, "version": 1})
        number = len(self._entries) + 1
        self._entries["schemas", "ids", str(number)] = entry
        return struct.pack(">bI", 0, number)

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    @staticmethod
    def _entry(schema, language):
        text = schema if isinstance(schema, str) else json.dumps(schema)
        return {"schema": text} | ({"schemaType": language} if language else {})

    def _answer(self, path, login):
        self.asked.append(path)
        if self.trouble:
            return self.trouble
        if login != self.login:
            return 401, {"error_code": 401, "message": "Unauthorized"}
        entry = self._entries.get(tuple(map(unquote, urlsplit(path).path.split("/")[1:])))
        return (200, entry) if entry else (404, {"error_code": 40403, "message": "Not found"})
