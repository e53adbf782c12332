"""One Parquet file, for any engine or notebook."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from amzn_match.config import VectorSettings
from amzn_match.engines.product_vectors import ProductVectors


def write(source: ProductVectors, settings: VectorSettings, folder: Path) -> None:
    schema = source.products.drop_columns("text").schema.append(
        pa.field("embedding", pa.list_(pa.float32(), source.width))
    )
    schema = schema.with_metadata({"model": source.model, "cutoff": str(source.cutoff)})
    with pq.ParquetWriter(folder / "vectors.parquet", schema, use_dictionary=False) as writer:
        for products, vectors in source.chunks():
            embeddings = pa.FixedSizeListArray.from_arrays(vectors.ravel(), source.width)
            writer.write_table(products.append_column("embedding", embeddings))
