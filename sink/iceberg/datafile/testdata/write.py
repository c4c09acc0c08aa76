"""write.py DIR ROWS writes, with pyarrow, files such as another engine leaves in an Iceberg table."""

import sys

import pyarrow as pa
import pyarrow.parquet as pq


def field(name: str, kind: pa.DataType, field_id: int) -> pa.Field:
    return pa.field(name, kind, metadata={"PARQUET:field_id": str(field_id)})


def main(folder: str, count: int) -> None:
    rows = range(count)
    schema = pa.schema(
        [
            field("tags", pa.list_(field("element", pa.int64(), 9)), 8),
            field("renamed", pa.int64(), 1),
            field("text", pa.string(), 2),
            field("amount", pa.float64(), 3),
            field("at", pa.timestamp("us", "UTC"), 4),
            field("small", pa.int32(), 5),
        ]
    )
    columns = [
        [[n] for n in rows],
        list(rows),
        [None if n % 7 == 0 else f"text {n % 10 if n < count // 2 else n}" for n in rows],
        [float("nan") if n == 5 else n / 4 for n in rows],
        [n * 1000 for n in rows],
        [None if n % 3 else n % 100 for n in rows],
    ]
    table = pa.table(columns, schema=schema)
    # The dictionary of texts fills up half way, and later pages do without it.
    pq.write_table(table, f"{folder}/large.parquet", compression="gzip", compression_level=1, dictionary_pagesize_limit=4096, data_page_size=50_000)
    pq.write_table(table, f"{folder}/v2.parquet", compression="snappy", data_page_version="2.0", use_dictionary=False, write_statistics=False)
    pq.write_table(table, f"{folder}/groups.parquet", compression="zstd", row_group_size=count // 20)
    pq.write_table(pa.table({"renamed": [1]}), f"{folder}/anonymous.parquet")
    deletes = pa.schema([field("file_path", pa.string(), 2147483546), field("pos", pa.int64(), 2147483545)])
    pq.write_table(pa.table([["a", "b", "b", "b", "c"], [1, 0, 40_000, count - 1, 2]], schema=deletes), f"{folder}/deletes.parquet")


main(sys.argv[1], int(sys.argv[2]))
