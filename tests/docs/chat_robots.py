"""A loopback stand-in for the webhooks of DingTalk's, Feishu's and WeCom's group robots.

Its rules and error codes follow public descriptions of the services, not recordings of them.
"""

import base64
import hmac
import json
import socket
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest
from requests.adapters import HTTPAdapter

LOOPBACK = "127.0.0.1"
MAX_REQUEST_BYTES = 20_000
MAX_WECOM_TEXT_BYTES = 2048
HOUR_MS = 3_600_000


class RefusedError(Exception):
    """Its argument is the service's error code."""


def require(condition, code):
    if not condition:
        raise RefusedError(code)


class Robots:
    """One robot of each service. Each method of a service checks a request, and returns its text."""

    def __init__(self):
        self.token, self.secret, self.hook, self.key = "0a1b2c", "SEC3d4e5f", "6a7b-8c9d", "0e1f-2a3b"
        self.keyword = "MaxCompute"
        self.messages = {"dingtalk": [], "feishu": [], "wecom": []}

    def answer(self, url, body):
        """Like the services, report a refusal in the body of a successful response."""
        robot, field = {
            "oapi.dingtalk.com": (self.dingtalk, "errcode"),
            "open.feishu.cn": (self.feishu, "code"),
            "qyapi.weixin.qq.com": (self.wecom, "errcode"),
        }[url.netloc]
        try:
            text = robot(url.path, dict(parse_qsl(url.query)), json.loads(body.decode()), len(body))
        except RefusedError as refusal:
            return {field: refusal.args[0]}
        self.messages[robot.__name__].append(text)
        return {field: 0}

    def dingtalk(self, path, query, message, size):
        require((path, query["access_token"]) == ("/robot/send", self.token), 300001)
        timestamp = int(query.get("timestamp", 0))
        digest = hmac.digest(self.secret.encode(), f"{timestamp}\n{self.secret}".encode(), "sha256")
        require(abs(time.time() * 1000 - timestamp) < HOUR_MS, 310000)
        require(query.get("sign") == base64.b64encode(digest).decode(), 310000)
        require(size <= MAX_REQUEST_BYTES, 460101)
        require(message["msgtype"] == "text", 40035)
        return message["text"]["content"]

    def feishu(self, path, query, message, size):
        require(path.removesuffix("/") == f"/open-apis/bot/v2/hook/{self.hook}", 19001)
        require(size <= MAX_REQUEST_BYTES and message["msg_type"] == "text", 9499)
        require(self.keyword in message["content"]["text"], 19024)
        return message["content"]["text"]

    def wecom(self, path, query, message, size):
        require((path, query["key"]) == ("/cgi-bin/webhook/send", self.key), 93000)
        require(message["msgtype"] == "text", 40008)
        require(len(message["text"]["content"].encode()) <= MAX_WECOM_TEXT_BYTES, 40058)
        return message["text"]["content"]


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers.get_content_type() != "application/json":
            self.send_error(415)
            return
        answer = self.server.robots.answer(urlsplit(self.headers["X-Meant-For"]), body)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())


@contextmanager
def serving_robots():
    """Apprise has the real hosts built in, so meanwhile every request is readdressed to the stand-in."""
    send, resolve = HTTPAdapter.send, socket.getaddrinfo

    def send_to_stand_in(adapter, request, **options):
        request.headers["X-Meant-For"] = request.url
        request.url = f"http://{LOOPBACK}:{server.server_port}/"
        return send(adapter, request, **options | {"proxies": {}})

    def resolve_only_loopback(host, *arguments, **options):
        assert host == LOOPBACK, f"a request for {host} has bypassed `requests`"
        return resolve(host, *arguments, **options)

    with HTTPServer((LOOPBACK, 0), Webhook) as server, pytest.MonkeyPatch.context() as patch:
        patch.setattr(HTTPAdapter, "send", send_to_stand_in)
        patch.setattr(socket, "getaddrinfo", resolve_only_loopback)
        server.robots = Robots()
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server.robots
        finally:
            server.shutdown()
