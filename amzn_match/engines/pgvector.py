"""PostgreSQL with pgvector: a file for COPY, a script that loads it, and a search function."""

import struct
from pathlib import Path

from amzn_match.config import VectorSettings
from amzn_match.engines.product_vectors import ProductVectors
from amzn_match.errors import UserError

_MAX_INDEXED_WIDTH = 2000
# COPY's binary format, in which an id needs no escaping and a float no rounding.
_HEADER, _TRAILER = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"
_SCRIPT = """\
-- Run in this folder: psql -f load.sql
\\set ON_ERROR_STOP on
BEGIN;
CREATE EXTENSION IF NOT EXISTS vector;
CREATE TABLE "{name}" (product_id text PRIMARY KEY, embedding vector({width}) NOT NULL);
COMMENT ON TABLE "{name}" IS 'amzn_match model {model}';
\\copy "{name}" FROM 'vectors.bin' WITH (FORMAT binary)
CREATE INDEX ON "{name}" USING hnsw (embedding vector_cosine_ops);
-- The default ef_search, 40, would return no more than 40 rows.
CREATE FUNCTION "{name}_search"(query vector, k int DEFAULT 100, cutoff float8 DEFAULT {cutoff})
RETURNS TABLE (product_id text, score float8) LANGUAGE sql STABLE SET hnsw.ef_search = 1000 AS $$
    SELECT * FROM (
        SELECT product_id, 1 - (embedding <=> query) AS score
        FROM "{name}" ORDER BY embedding <=> query LIMIT k
    ) nearest WHERE score >= cutoff AND vector_norm(query) > 0 ORDER BY score DESC
$$;
COMMIT;
"""


def write(source: ProductVectors, settings: VectorSettings, folder: Path) -> None:
    if source.width > _MAX_INDEXED_WIDTH:
        raise UserError(f"pgvector indexes {_MAX_INDEXED_WIDTH} dimensions. Lower --embedding_dim.")
    vector_header = struct.pack(">ihh", 4 + 4 * source.width, source.width, 0)
    with open(folder / "vectors.bin", "wb") as file:
        file.write(_HEADER)
        for products, vectors in source.chunks():
            ids = map(str.encode, products["product_id"].to_pylist())
            for name, vector in zip(ids, vectors.astype(">f4"), strict=True):
                file.writelines(
                    [struct.pack(">hi", 2, len(name)), name, vector_header, vector.data]
                )
        file.write(_TRAILER)
    script = _SCRIPT.format(
        name=settings.name, width=source.width, model=source.model, cutoff=source.cutoff
    )
    (folder / "load.sql").write_text(script, encoding="utf-8")
