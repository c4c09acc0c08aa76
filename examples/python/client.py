"""Sends a few orders and page views, waits for the handler, and prints what it made of them."""

import json
import os
import sys
import time
import urllib.error
import urllib.request
from typing import Any

SERVER = os.environ.get("HOTFOOT_HTTP", "127.0.0.1:8081")

ORDERS = [
    {"customer": "c1", "order": "0001", "cents": 1200},
    {"customer": "c2", "order": "0002", "cents": 5000, "referrer": "c1"},
    {"customer": "c1", "order": "0003", "cents": 800},
    {"customer": "c1", "order": "0003", "cents": 800},  # a repeat, which the handler leaves out
]
VIEWS = [{"visitor": "v1", "page": page} for page in ("/", "/shoes", "/cart")]


def call(path: str, body: Any = None) -> Any:
    """Makes a GET or, with a body, a POST. Returns None for what is not there."""
    base = SERVER if "://" in SERVER else "http://" + SERVER
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(base + path, data, {"Content-Type": "application/json"})
    if token := os.environ.get("HOTFOOT_TOKEN"):
        request.add_header("Authorization", "Bearer " + token)
    try:
        with urllib.request.urlopen(request, timeout=90) as response:
            return json.load(response)
    except urllib.error.HTTPError as error:
        if error.code == 404 and body is None:
            return None
        sys.exit(f"{path}: {error.read().decode().strip()}")
    except urllib.error.URLError as error:
        sys.exit(f"{base}: {error.reason}. Is `hotfoot serve --config hotfoot.yaml` running?")


def main() -> None:
    call("/v1/events/orders", ORDERS)
    call("/v1/events/views", VIEWS)
    deadline = time.monotonic() + 60
    while "bonus" not in (customer := call("/v1/state/customers/c1") or {}):
        if time.monotonic() > deadline:
            sys.exit("The orders are stored, but not yet handled. Is `python3 handler.py` running?")
        time.sleep(0.1)
    print("c1:", json.dumps(customer, sort_keys=True))
    print("latest:", json.dumps(call("/v1/state/customers/c1/actions/latest", {"count": 2}), sort_keys=True))


if __name__ == "__main__":
    main()
