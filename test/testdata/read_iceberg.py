"""Run the pyiceberg part of what `hotfoot table ddl` prints, from standard input, and print the table's rows as JSON."""

import json
import sys
from typing import Any

scope: dict[str, Any] = {}
exec(sys.stdin.read(), scope)  # noqa: S102 (the printed program is what is tested)
rows = scope["table"].scan(row_filter=sys.argv[1]).to_arrow().sort_by("n").to_pylist()
json.dump(rows, sys.stdout, default=str)
