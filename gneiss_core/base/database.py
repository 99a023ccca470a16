"""DuckDB, in memory and offline."""

from functools import cache

import duckdb


def connect() -> duckdb.DuckDBPyConnection:
    # Left to itself, DuckDB downloads extensions on demand and spills into the working folder.
    return duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": ""})


_shared = cache(connect)


def cursor() -> duckdb.DuckDBPyConnection:
    """For queries that leave nothing behind. A cursor serves one thread, and is cheap to make."""
    return _shared().cursor()
