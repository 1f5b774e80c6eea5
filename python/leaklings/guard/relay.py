"""Fetches for a job that has no network, and passes on only what reads. It runs outside the sandbox.

An ordinary proxy could not tell a download from an upload, because both are encrypted. So the job
speaks plain HTTP to this: `http://127.0.0.1:PORT/https/huggingface.co/PATH` stands for
`https://huggingface.co/PATH`. It is Python so that it has the user's own proxies and certificates.
"""

import os
import re
import socket
import ssl
import sys
import urllib.request
from http.client import HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urljoin, urlsplit

from . import channel

# The header with which it says that the server did not answer, and why.
UNREACHABLE = "Leaklings-Unreachable"
# These are about one connection, and not about the message.
OF_THE_CONNECTION = {"host", "connection", "keep-alive", "transfer-encoding", "te", "upgrade", "proxy-connection"}
# The one question that the hub takes as a POST: the sizes and hashes of some files.
PATHS_INFO = re.compile(r"/api/(models|datasets|spaces)/[^/]+(/[^/]+)?/paths-info/[^/]+$")
HUB_HOSTS = {"huggingface.co", "hf.co"}
CHUNK = 1 << 20


def through(relay: str, url: str) -> str:
    return f"{relay}/{url.replace('://', '/', 1)}"


class KeepRedirects(urllib.request.HTTPRedirectHandler):
    """The hub's library reads a file's hash from the redirect itself."""

    def redirect_request(self, *args: Any, **kwargs: Any) -> None:
        return None


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    folder: str
    opener: urllib.request.OpenerDirector

    def url(self) -> str:
        return self.path.removeprefix("/").replace("/", "://", 1)

    def do_GET(self) -> None:
        self.forward(None)

    do_HEAD = do_GET

    def do_POST(self) -> None:
        if PATHS_INFO.search(urlsplit(self.url()).path):
            self.forward(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        else:
            self.refuse()

    def refuse(self) -> None:
        channel.ask_the_profiler(self.folder, "Refused", f"{self.command} {self.url().partition('?')[0]}")
        self.send_error(403, "Leaklings lets a job only read from the hub, unless it has --allow-network")

    do_PUT = do_PATCH = do_DELETE = refuse

    def forward(self, body: bytes | None) -> None:
        if not self.url().startswith(("http://", "https://")):
            return self.send_error(404)
        left_out = OF_THE_CONNECTION | {"content-length"}
        headers = {name: value for name, value in self.headers.items() if name.lower() not in left_out}
        try:
            response = self.opener.open(urllib.request.Request(self.url(), body, headers, method=self.command))
        except HTTPError as error:
            response = error
        except (OSError, HTTPException) as error:
            self.send_response(502, f"{urlsplit(self.url()).netloc} cannot be reached")
            self.send_header(UNREACHABLE, ascii(error))
            self.send_header("Content-Length", "0")
            return self.end_headers()
        with response:
            self.pass_back(response)

    def pass_back(self, response: Any) -> None:
        self.send_response_only(response.status, response.reason)
        for name, value in response.headers.items():
            if name.lower() == "location":
                value = self.leading_here(value)
            elif name.lower() == "link":
                value = re.sub("<(.*?)>", lambda link: f"<{self.leading_here(link[1])}>", value)
            if name.lower() not in OF_THE_CONNECTION:
                self.send_header(name, value)
        # In chunks, the job can tell a body that broke off from a whole one, as it can by a length.
        has_body = self.command != "HEAD" and response.status not in (204, 304)
        is_chunked = has_body and "Content-Length" not in response.headers
        if is_chunked:
            self.send_header("Transfer-Encoding", "chunked")
        self.send_header("Connection", "close")
        self.end_headers()
        while data := response.read(CHUNK):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data) if is_chunked else data)
        if is_chunked:
            self.wfile.write(b"0\r\n\r\n")

    def leading_here(self, location: str) -> str:
        """A client sends its token only to the server that it first asked, so another must look like another."""
        target = urljoin(self.url(), location)
        if not urlsplit(location).netloc:
            return through("", target)
        is_the_same = urlsplit(target).netloc in {urlsplit(self.url()).netloc, *HUB_HOSTS}
        host = self.headers["Host"] if is_the_same else f"localhost:{self.connection.getsockname()[1]}"
        return through(f"http://{host}", target)

    def log_message(self, *args: Any) -> None:
        pass


def main(folder: str) -> None:
    """Its standard input is a socket that is already listening."""
    certificates = ssl.create_default_context()
    # The hub's library has taken a company's own certificates from these.
    for name in ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"]:
        if os.path.isfile(os.environ.get(name, "")):
            certificates.load_verify_locations(os.environ[name])
    Handler.folder = folder
    Handler.opener = urllib.request.build_opener(KeepRedirects, urllib.request.HTTPSHandler(context=certificates))
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False)
    server.socket = socket.socket(fileno=sys.stdin.fileno())
    server.serve_forever()
