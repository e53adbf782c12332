"""DuckDB as a library for one task's tables: it reads no file, and downloads nothing."""

import duckdb


def connect() -> duckdb.DuckDBPyConnection:
    """With one thread, since the job's workers already fill the cores."""
    database = duckdb.connect(config={"threads": 1, "temp_directory": ""})
    database.execute("SET enable_external_access = false; SET enable_progress_bar = false")
    return database
