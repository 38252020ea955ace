"""keep_otlp.py FOLDER: prints a loopback port, and keeps the body of each OTLP/HTTP request to it as FOLDER/N.SIGNAL."""

import gzip
import itertools
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

numbers = itertools.count()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        partial = Path(sys.argv[1], f"{next(numbers):06}")
        partial.write_bytes(gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body)
        partial.rename(partial.with_suffix("." + self.path.removeprefix("/v1/")))
        self.send_response(200)
        self.send_header("Content-Type", "application/x-protobuf")
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
