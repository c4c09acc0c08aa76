"""Serves ClickHouse's engine, which is a library, on a loopback port: clickhouse.py LIBRARY FOLDER PORT.

A POST's path is a statement, and its body is an insert's rows, in the FORMAT that ends the statement.
The answer is a line of JSON for each row.
Its header Seconds is the time in the engine, so that this server's own time does not count against ClickHouse.
"""

import ctypes
import sys
import time
import urllib.parse
from ctypes import c_char_p, c_int, c_size_t, c_void_p
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

SETTINGS = [
    "--use_query_condition_cache=0",  # neither side may remember an earlier query's answer
    "--output_format_json_quote_64bit_integers=0",
]

library = ctypes.CDLL(sys.argv[1])


def function(name: str, result: Any, *arguments: Any) -> Any:
    f = getattr(library, "chdb_" + name)
    f.restype, f.argtypes = result, arguments
    return f


connect = function("connect", ctypes.POINTER(c_void_p), c_int, ctypes.POINTER(c_char_p))
query = function("query", c_void_p, c_void_p, c_char_p, c_char_p)
start_insert = function("stream_insert", c_void_p, c_void_p, c_char_p, c_char_p)
append = function("stream_append", c_int, c_void_p, c_char_p, c_size_t)
finish_insert = function("stream_done", c_void_p, c_void_p)
destroy_insert = function("destroy_insert_stream", None, c_void_p)
result_error = function("result_error", c_char_p, c_void_p)
result_buffer = function("result_buffer", c_void_p, c_void_p)
result_length = function("result_length", c_size_t, c_void_p)
destroy_result = function("destroy_query_result", None, c_void_p)


def new_session() -> int:
    arguments = [text.encode() for text in ["clickhouse", "--path=" + sys.argv[2], *SETTINGS]]
    return int(connect(len(arguments), (c_char_p * len(arguments))(*arguments))[0])


idle_sessions = [new_session()]  # a session runs one statement at a time


def execute(session: int, statement: bytes, rows: bytes) -> tuple[int, bytes]:
    if rows:
        stream = start_insert(session, *statement.split(b" FORMAT "))
        append(stream, rows, len(rows))  # a failure shows in the result
        result = finish_insert(stream)
        destroy_insert(stream)
    else:
        result = query(session, statement, b"JSONCompactEachRow")
    error = result_error(result)
    answer = (500, error) if error else (200, ctypes.string_at(result_buffer(result), result_length(result)))
    destroy_result(result)
    return answer


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        rows = self.rfile.read(int(self.headers["Content-Length"]))
        try:
            session = idle_sessions.pop()
        except IndexError:
            session = new_session()
        start = time.perf_counter()
        status, body = execute(session, urllib.parse.unquote_to_bytes(self.path[1:]), rows)
        seconds = time.perf_counter() - start
        idle_sessions.append(session)
        self.send_response_only(status)
        self.send_header("Seconds", str(seconds))
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Server(ThreadingHTTPServer):
    request_queue_size = 64


Server(("127.0.0.1", int(sys.argv[3])), Handler).serve_forever()
