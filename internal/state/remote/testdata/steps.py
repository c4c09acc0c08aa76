"""The Python twin of the handler `steps` in library_test.go."""

import sys
from typing import Any

from hotfoot_handler import Grain, Handler, serve


def steps(grain: Grain, todo: list[dict[str, Any]]) -> list[Any]:
    grain.value["calls"] = grain.value.get("calls", 0) + 1
    entries = grain.map("m")
    seen: list[Any] = []
    for step in todo:
        if step["Do"] == "put":
            entries.put(step["Key"], step["Value"])
        elif step["Do"] == "delete":
            entries.delete(step["Key"])
        elif step["Do"] == "get":
            seen.append(entries.get(step["Key"]))
        elif step["Do"] == "scan":
            seen.append(entries.scan(step["Key"], step["To"], step["Reverse"], step["Limit"]))
        elif step["Do"] == "after":
            grain.after(step["Value"] / 1000, step["Key"])
        elif step["Do"] == "cancel":
            grain.after(None, step["Key"])
        elif step["Do"] == "unencodable":
            entries.put("nan", float("nan"))
        else:
            raise ValueError("no such step")
    return seen


handler = Handler(actions={"steps": steps}, on_timer=lambda grain, name: grain.after(0, name))
serve({"t": handler}, port=int(sys.argv[1]), token=sys.argv[2])
