"""Serves the handlers of Hotfoot's state tables over HTTP.

A function may run more than once for the same input, and the effects of only one run are
committed. So it should do nothing but through its grain. Different keys run in different threads.
"""

from __future__ import annotations

import copy
import hmac
import json
import ssl
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

MAX_PAGE = 1000  # the most entries that Hotfoot gives for one read
MAX_REQUEST_BYTES = 64 << 20  # holds the largest document with its inputs and map entries


class Sender(NamedTuple):
    """The grain that a message comes from."""

    table: str
    key: str


class _Lacking(BaseException):
    """Ends an input that needs map entries. It is no Exception, so that handlers do not catch it."""


def _encode(value: Any) -> bytes:
    return json.dumps(value, allow_nan=False, ensure_ascii=False, separators=(",", ":")).encode()


def _snapshot(value: Any) -> Any:
    """Copies a value, and raises now if it is not JSON, while only its own input is at stake."""
    return json.loads(_encode(value))


def _text(value: str) -> str:
    if not isinstance(value, str):
        raise TypeError(f"a key or a name must be a str, unlike {value!r}")
    value.encode()  # raises for a lone surrogate
    return value


class Grain:
    """One key's state. Change `value`, the document, in place; it is {} if there is none."""

    def __init__(self, message: dict[str, Any]) -> None:
        self.key: str = message["key"]
        self.value: dict[str, Any] = copy.deepcopy(message["document"] or {})
        self._loaded = _encode(self.value)
        self._input = 0
        self._result: dict[str, Any] = {"key": self.key, "maps": [], "emits": [], "sends": [], "timers": [], "replies": []}
        self._pages: list[dict[str, Any]] = message["pages"]
        self._reads: list[dict[str, Any]] = []
        self._lacking = False
        self._written: dict[str, dict[str, dict[str, Any]]] = {}

    def map(self, name: str) -> Map:
        """Returns one of the grain's sorted maps."""
        return Map(self, _text(name))

    def emit(self, table: str, event: dict[str, Any]) -> None:
        """Adds an event to an event table."""
        self._result["emits"].append({"input": self._input, "table": _text(table), "event": _snapshot(event)})

    def send(self, table: str, key: str, message: Any) -> None:
        """Sends a message to a grain of any state table that has a handler."""
        send = {"input": self._input, "table": _text(table), "key": _text(key), "body": _snapshot(message)}
        self._result["sends"].append(send)

    def after(self, seconds: float | None, name: str) -> None:
        """Sets or moves a named timer, which on_timer gets that long after this input arrived. None cancels it."""
        when = {"cancel": True} if seconds is None else {"seconds": _snapshot(float(seconds))}
        self._result["timers"].append({"input": self._input, "name": _text(name), **when})

    def delete(self) -> None:
        """Removes the document, but not the maps or timers. A later change to `value` makes a new one."""
        self.value, self._loaded, self._result["document"] = {}, b"{}", None


class Map:
    """A sorted map, of which only what is read is ever sent. Reads see earlier writes.

    A read of entries that are not at hand ends the function, which is then run again with them.
    """

    def __init__(self, grain: Grain, name: str) -> None:
        self._grain, self._name = grain, name
        self._written = grain._written.setdefault(name, {})

    def put(self, key: str, value: Any) -> None:
        self._change({"map": self._name, "key": _text(key), "value": _snapshot(value)})

    def delete(self, key: str) -> None:
        self._change({"map": self._name, "key": _text(key), "delete": True})

    def get(self, key: str, default: Any = None) -> Any:
        found = [self._written[key]] if key in self._written else self._page(key, _text(key) + "\0", False, 1)["entries"]
        return copy.deepcopy(found[0]["value"]) if found and "value" in found[0] else default

    def scan(self, start: str = "", end: str = "", reverse: bool = False, limit: int = 0) -> list[tuple[str, Any]]:
        """Returns the first `limit` entries, or all, from `start` up to but not including `end`."""
        found: list[tuple[str, Any]] = []
        size = min(limit, MAX_PAGE) if limit > 0 else MAX_PAGE
        while True:
            page = self._page(start, end, reverse, size)
            low, high, more, size = start, end, page["more"] and page["entries"], MAX_PAGE
            if more and reverse:
                more = low = end = page["entries"][-1]["key"]
            elif more:
                high = start = page["entries"][-1]["key"] + "\0"
            merged = {entry["key"]: entry for entry in page["entries"]}
            merged.update({k: change for k, change in self._written.items() if low <= k and (not high or k < high)})
            keys = sorted((k for k in merged if "value" in merged[k]), reverse=reverse)
            found += [(k, copy.deepcopy(merged[k]["value"])) for k in keys]
            if 0 < limit <= len(found):
                return found[:limit]
            if not more:
                return found

    def _change(self, change: dict[str, Any]) -> None:
        self._written[change["key"]] = change
        self._grain._result["maps"].append(change)

    def _page(self, start: str, end: str, reverse: bool, limit: int) -> dict[str, Any]:
        read = {"map": self._name, "from": _text(start), "to": _text(end), "reverse": bool(reverse), "limit": int(limit)}
        if read not in self._grain._reads:
            self._grain._reads.append(read)
        for page in self._grain._pages:
            if page["read"] == read:
                return page
        self._grain._lacking = True
        raise _Lacking


@dataclass
class Handler:
    """The functions of a state table. An exception voids what its input did.

    That of an action goes to the caller. Any other that keeps failing parks its key.
    """

    on_event: Callable[[Grain, dict[str, Any]], None] | None = None
    on_message: Callable[[Grain, Any, Sender], None] | None = None
    actions: dict[str, Callable[[Grain, Any], Any]] = field(default_factory=dict)
    on_timer: Callable[[Grain, str], None] | None = None

    def handle(self, message: dict[str, Any]) -> dict[str, Any]:
        """Runs a grain's inputs as far as the map entries at hand allow, and returns its result."""
        inputs = message["inputs"]
        while True:
            grain = Grain(message)
            try:
                return self._run(grain, inputs)
            except (_Lacking, Exception) as error:  # noqa: BLE001 (whatever an input raises fails only its key)
                if not grain._lacking:
                    traceback.print_exc()
                    text = f"{type(error).__name__}: {error}".encode(errors="replace").decode()
                    return {"key": grain.key, "error": text, "failed": grain._input}
            if grain._input == 0:
                return {"key": grain.key, "reads": grain._reads}
            inputs = inputs[: grain._input]  # the next did half its work, so these run again without it

    def _run(self, grain: Grain, inputs: list[dict[str, Any]]) -> dict[str, Any]:
        for grain._input, item in enumerate(inputs):
            kind, body = item["kind"], copy.deepcopy(item["body"])
            if kind == "event" and self.on_event:
                self.on_event(grain, body)
            elif kind == "message" and self.on_message:
                self.on_message(grain, body, Sender(item["from_table"], item["from_key"]))
            elif kind == "timer" and self.on_timer:
                self.on_timer(grain, item["timer"])
            elif kind == "action" and item["action"] in self.actions:
                reply = _snapshot(self.actions[item["action"]](grain, body))
                grain._result["replies"].append({"input": grain._input, "body": reply})
            else:
                raise LookupError(f"the handler has no function for the {kind} {item.get('action', '')}".strip())
            if grain._lacking:  # the function caught it
                raise _Lacking
        if _encode(grain.value) != grain._loaded:
            grain._result["document"] = grain.value
        return {**grain._result, "handled": len(inputs)}


def serve(
    tables: dict[str, Handler], host: str = "127.0.0.1", port: int = 8090, token: str = "", tls: ssl.SSLContext | None = None
) -> None:
    """Serves some state tables, by name, until interrupted. With a token, only to callers that present it."""

    class Request(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True  # or each reply's body would wait 40 ms behind its header

        def do_POST(self) -> None:
            size = int(self.headers.get("Content-Length", 0))
            if token and not hmac.compare_digest(self.headers.get("Authorization", "").encode(), b"Bearer " + token.encode()):
                return self.send_error(401)
            if "Origin" in self.headers:  # a web page, which is not Hotfoot
                return self.send_error(403)
            if not 0 <= size <= MAX_REQUEST_BYTES:
                return self.send_error(413)
            request = json.loads(self.rfile.read(size))
            if request["table"] not in tables:
                return self.send_error(404, "No handler for this table")
            body = _encode({"results": [tables[request["table"]].handle(grain) for grain in request["grains"]]})
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
            pass

    with ThreadingHTTPServer((host, port), Request) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        print(f"handling {', '.join(tables)} at {host}:{server.server_port}", file=sys.stderr)
        try:
            server.serve_forever()
        except KeyboardInterrupt:
            pass
