"""Takes some rows from a Parquet column of strings, page by page.

Arrow decodes a row group's column whole and on one thread. Here a page without a selected row is not read, the
others are decompressed in parallel, and only the selected values are copied.
"""

import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import cramjam
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gneiss_core.base.kernels import Bytes, Offsets, all_cores, kernel, read_only
from gneiss_core.documents.formats.byte_search import allocate_bytes
from gneiss_core.documents.formats.chunks import Mask

MIN_COLUMN_BYTES, MIN_THREADED_BYTES = 1 << 19, 1 << 24
HEADER_READ_BYTES = 1 << 14
CODECS = {"UNCOMPRESSED": None, "SNAPPY": "snappy", "ZSTD": "zstd", "GZIP": "gzip", "BROTLI": "brotli"}
ENCODINGS = {"PLAIN", "PLAIN_DICTIONARY", "RLE_DICTIONARY", "RLE"}
# From parquet.thrift: the types of page, each with the ID of the field that holds its own header.
DATA_PAGE, DICTIONARY_PAGE, DATA_PAGE_V2 = 0, 2, 3
HEADER_FIELDS = {DATA_PAGE: 5, DICTIONARY_PAGE: 7, DATA_PAGE_V2: 8}
PLAIN = 0


class _Page(NamedTuple):
    kind: int
    decoded_size: int
    stored_size: int
    crc: int | None
    header: dict[int, Any]  # Field 1 is the number of values.
    offset: int


def find_paged_column(file: pq.ParquetFile, group: pq.RowGroupMetaData) -> int | None:
    """Return the index of the largest column of `group`, if `take_strings` can read it and it is worth that."""
    index = max(range(group.num_columns), key=lambda index: group.column(index).total_uncompressed_size)
    chunk, definition, schema = group.column(index), file.schema.column(index), file.schema_arrow
    is_flat = definition.path == definition.name and len(set(schema.names)) == len(schema)
    is_supported = (
        chunk.compression in CODECS and {*chunk.encodings} <= ENCODINGS and not definition.max_repetition_level
    )
    if is_flat and is_supported and chunk.total_uncompressed_size >= MIN_COLUMN_BYTES:
        return index if schema.field(definition.name).type in (pa.string(), pa.large_string()) else None
    return None


def take_strings(file: pa.NativeFile, chunk: pq.ColumnChunkMetaData, max_level: int, mask: Mask) -> Iterator[pa.Array]:
    """Yield the values of `chunk` that are in `mask`, an array for each page. Raise ArrowInvalid if it is damaged."""
    codec = CODECS[chunk.compression]

    def read_page(page: _Page) -> tuple[Bytes, Bytes]:
        """Return the definition levels and the values."""
        stored = file.get_stream(page.offset, page.stored_size).read_buffer(page.stored_size)
        if page.crc is not None and zlib.crc32(stored) != page.crc & 0xFFFFFFFF:
            raise ValueError("a page's checksum does not match")
        level_bytes = page.header[5] + page.header[6] if page.kind == DATA_PAGE_V2 else 0
        values = memoryview(stored)[level_bytes:]
        if codec and page.decoded_size > level_bytes and (page.kind != DATA_PAGE_V2 or page.header.get(7, True)):
            values = _decompress(values, page.decoded_size - level_bytes, codec)
        data = read_only(np.frombuffer(values, np.uint8))
        if page.kind == DATA_PAGE and max_level:
            level_end = 4 + int(data[:4].view("<u4")[0])
            return data[4:level_end], data[level_end:]
        return read_only(np.frombuffer(stored, np.uint8))[:level_bytes], data

    def take_values(job: tuple[_Page, Mask]) -> pa.Array:
        (page, is_selected), (levels, data) = job, read_page(job[0])
        count = len(is_selected)
        is_present = _decode_runs(levels, 1, count).astype(bool) if max_level else np.ones(count, bool)
        indices, present_count = np.cumsum(is_present) - 1, int(is_present.sum())
        if page.header[4 if page.kind == DATA_PAGE_V2 else 2] == PLAIN or not present_count:
            values, indices = _view_plain_values(data, present_count), 2 * indices
        else:
            values, indices = dictionary[0], 2 * _decode_runs(data[1:], int(data[0]), present_count)[indices]
        return values.take(pa.array(indices[is_selected] + 1, mask=~is_present[is_selected]))

    def list_jobs() -> Iterator[tuple[_Page, Mask]]:
        offset, row = min(filter(None, [chunk.dictionary_page_offset, chunk.data_page_offset])), 0
        while row < len(mask):
            page = _read_page_header(file, offset)
            offset, count = page.offset + page.stored_size, page.header[1]
            if page.kind == DICTIONARY_PAGE:
                dictionary.append(_view_plain_values(read_page(page)[1], count))
            elif (is_selected := mask[row : (row := row + count)]).any():
                yield page, is_selected

    dictionary: list[pa.Array] = []
    try:
        if chunk.total_uncompressed_size < MIN_THREADED_BYTES:
            yield from map(take_values, list_jobs())
        else:
            with ThreadPoolExecutor(all_cores()) as pool:
                yield from pool.map(take_values, list_jobs(), buffersize=2 * all_cores())
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError, cramjam.DecompressionError) as error:
        raise pa.ArrowInvalid(f"invalid page: {error}") from error


def _decompress(data: memoryview, size: int, codec: str) -> Any:
    if codec != "snappy":
        return pa.decompress(data, size, codec)
    output = allocate_bytes(size)
    return output[: cramjam.snappy.decompress_raw_into(np.frombuffer(data, np.uint8), output)]


def _read_page_header(file: pa.NativeFile, offset: int, length: int = HEADER_READ_BYTES) -> _Page:
    data = file.read_at(length, offset)
    try:
        fields, end = _parse_thrift_struct(data, 0)
    except IndexError:
        if len(data) < length or length > MIN_THREADED_BYTES:
            raise
        return _read_page_header(file, offset, 16 * length)  # Its statistics hold long values.
    page = _Page(fields[1], fields[2], fields[3], fields.get(4), fields[HEADER_FIELDS[fields[1]]], offset + end)
    if min(page.decoded_size, page.stored_size, page.header[1]) < 0:
        raise ValueError("a page has a negative size")
    return page


def _parse_thrift_struct(data: bytes, position: int) -> tuple[dict[int, Any], int]:
    """Return the booleans, integers and structs in a struct of Thrift's compact protocol, by field ID, and its end."""
    fields: dict[int, Any] = {}
    field_id = 0
    while header := data[position]:
        field_id, kind, position = field_id + (header >> 4), header & 15, position + 1
        if kind in (1, 2):
            fields[field_id] = kind == 1
        elif kind == 12:
            fields[field_id], position = _parse_thrift_struct(data, position)
        elif kind in (4, 5, 6, 8):
            value = shift = 0
            while (byte := data[position]) & 0x80:
                value, shift, position = value | (byte & 0x7F) << shift, shift + 7, position + 1
            value |= byte << shift
            fields[field_id], position = value >> 1 ^ -(value & 1), position + 1 + (value if kind == 8 else 0)
        else:
            raise ValueError(f"unexpected Thrift type {kind}")
    return fields, position + 1


def _view_plain_values(data: Bytes, count: int) -> pa.Array:
    """Return an array over `data` in which each value's length is an item too, so value i has index 2i + 1."""
    buffers = [None, pa.py_buffer(_find_plain_values(data, count)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_string(), 2 * count, buffers)


@kernel
def _find_plain_values(data: Bytes, count: int) -> Offsets:
    if 4 * count > len(data):
        raise ValueError("a page has too few values")
    offsets = np.zeros(2 * count + 1, np.int64)
    for index in range(count):
        position, length = offsets[2 * index], 0
        for byte in range(4 if position + 4 <= len(data) else 0):
            length |= int(data[position + byte]) << 8 * byte
        if position + 4 + length > len(data):
            raise ValueError("a value runs past the end of its page")
        offsets[2 * index + 1], offsets[2 * index + 2] = position + 4, position + 4 + length
    return offsets


@kernel
def _decode_runs(data: Bytes, bit_width: int, count: int) -> Offsets:
    """Decode `count` integers of Parquet's hybrid of run-length encoding and bit packing."""
    values, position, index = np.zeros(count, np.int64), 0, 0
    while index < count:
        header, shift, byte = 0, 0, 0x80
        while byte & 0x80 and position < len(data) and shift < 35:
            byte = int(data[position])
            header, shift, position = header | (byte & 0x7F) << shift, shift + 7, position + 1
        is_packed, length = header & 1, header >> 1
        run_length = min(8 * length if is_packed else length, count - index)
        if (
            not run_length
            or bit_width > 32
            or 8 * position + bit_width * (run_length if is_packed else 1) > 8 * len(data)
        ):
            raise ValueError("a run of levels or indices is invalid")
        for item in range(run_length):
            for bit in range(bit_width):
                bit_offset = item * bit_width * is_packed + bit
                values[index + item] |= (int(data[position + (bit_offset >> 3)]) >> (bit_offset & 7) & 1) << bit
        index, position = index + run_length, position + (length * bit_width if is_packed else (bit_width + 7) // 8)
    return values
