"""Print each file under some folders that has a text, as it is or in base64, once the file is decoded: find_text.py TEXT FOLDER..."""

import base64
import gzip
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path

import pyarrow
import pyarrow.parquet


def skip_number(data: bytes) -> bytes:
    return data[next(i for i, byte in enumerate(data) if byte < 0x80) + 1 :]


def decoded(data: bytes) -> Iterator[bytes]:
    yield data
    if data.startswith(b"\x1f\x8b"):
        yield gzip.decompress(data)
    elif data.startswith(b"Obj\x01"):  # Avro: each block is two numbers, the records, and the marker with which the file ends
        header, *blocks, _ = data.split(data[-16:])
        assert b"avro.codec\x0edeflate" in header or b"avro.codec\x08null" in header or b"avro.codec" not in header
        if b"deflate" in header:
            yield from (zlib.decompress(skip_number(skip_number(block)), -15) for block in blocks)
    elif data.startswith(b"PAR1") and data.endswith(b"PAR1"):
        # Arrow gets its own copy: if one of its threads frees Python's bytes while Python exits, the process hangs.
        copy = pyarrow.BufferOutputStream()
        copy.write(data)
        file = copy.getvalue()
        metadata = pyarrow.parquet.read_metadata(pyarrow.BufferReader(file))
        groups = [metadata.row_group(i) for i in range(metadata.num_row_groups)]
        names = [name for i, name in enumerate(metadata.schema.names) if all(group.column(i).has_dictionary_page for group in groups)]
        for column in pyarrow.parquet.read_table(pyarrow.BufferReader(file), read_dictionary=names).columns:
            for chunk in column.chunks:  # a dictionary may have entries that no row uses
                values = chunk.dictionary if isinstance(chunk, pyarrow.DictionaryArray) else chunk
                yield repr(values.to_pylist()).encode()


text = sys.argv[1].encode()
forms = [text] + [base64.b64encode(text[start:][: (len(text) - start) // 3 * 3]) for start in range(3)]
for folder in sys.argv[2:]:
    for path in sorted(Path(folder).rglob("*")):
        try:
            content = path.read_bytes()
        except (IsADirectoryError, FileNotFoundError):  # a running node may just have removed it
            continue
        if any(form in part for part in decoded(content) for form in forms):
            print(path)
