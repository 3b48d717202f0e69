"""Records in the OSV format, and a stand-in for OSV's API on the loopback address.

It follows docs/api/post-v1-query.md of google/osv.dev: `POST /v1/query`, names that are sensitive to case, a reply
without `vulns` if there are none, and pages of which one may hold only its token. That a query may leave out the
version comes from the service's own query_affected.go. It matches by the listed `versions`, and never reads a range.
"""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CRITICAL = "CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:H/A:H"


def record(name, fixed, *, key=None, introduced="0", versions=(), vector=CRITICAL, **fields):
    events = [{"introduced": introduced}, *([{"fixed": fixed}] if fixed else [])]
    affected = {"package": {"ecosystem": "PyPI", "name": name}, "ranges": [{"type": "ECOSYSTEM", "events": events}]}
    return {
        "id": key or f"TEST-{name}-{fixed}",
        "modified": "2025-01-01T00:00:00Z",
        "summary": "runs what it reads",
        "severity": [{"type": "CVSS_V3", "score": vector}] if vector else [],
        "affected": [affected | {"versions": list(versions)}],
    } | fields


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._send(200, self.server.dump) if self.path == "/PyPI/all.zip" else self._send(404, b"{}")

    def do_POST(self):
        query = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.queries.append(query)
        package, page = query.get("package", {}), int(query.get("page_token", -1))
        if self.path != "/v1/query" or package.get("ecosystem") != "PyPI":
            return self._send(400, b'{"code": 3, "message": "invalid query"}')
        found = [
            each
            for each in self.server.records
            for entry in each["affected"]
            if entry["package"]["name"] == package["name"] and query.get("version") in (None, *entry["versions"])
        ]
        reply = {"vulns": [found[page]]} if page >= 0 else {}
        reply |= {"next_page_token": str(page + 1)} if page + 1 < len(found) else {}
        return self._send(200, self.server.answer or json.dumps(reply).encode())

    def _send(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@contextmanager
def serve_osv(records=(), dump=b""):
    """Yield the server, whose `queries` are those that it got. An `answer` takes the place of every reply."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.records, server.dump, server.queries, server.answer = list(records), dump, [], None
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.005}, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
