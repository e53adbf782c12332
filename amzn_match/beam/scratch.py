"""The folder that the launcher and all workers share, and the catalogue that is kept there."""

import dataclasses
import functools
import uuid
from typing import Any

import pyarrow as pa

from amzn_match import storage
from amzn_match.beam.batches import TableCoder, serialize
from amzn_match.errors import UserError
from amzn_match.readers.logs.events import ProductIds


@dataclasses.dataclass(frozen=True)
class Scratch:
    folder: str
    worker_options: tuple[str, ...] = ()
    """For Beam's file systems. Dask and some other runners do not give those their options."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if self.worker_options:
            storage.configure(self.worker_options)

    def path(self, name: str) -> str:
        return f"{self.folder}/{name}"

    def unshared_error(self) -> UserError:
        return UserError(
            f"The workers do not share {self.folder} with this machine. Give a --scratch_dir in a "
            "bucket, or on a disk that all mount."
        )

    def write(self, table: pa.Table) -> str:
        """Returns a new name, so that a task's second try never touches the first one's file."""
        name = f"{uuid.uuid4().hex}.arrow"
        with storage.create(self.path(name)) as file:
            file.write(serialize(table))
        return name

    def read(self, name: str) -> pa.Table:
        with storage.open_file(self.path(name)) as file:
            return TableCoder().decode(file.read())


@dataclasses.dataclass(frozen=True)
class StagedCatalog:
    """A catalogue that each worker process loads once.

    A side input would do, but DaskRunner computes one again for every task.
    """

    scratch: Scratch
    name: str
    size: int

    @classmethod
    def stage(cls, products: pa.Table, scratch: Scratch) -> StagedCatalog:
        """Takes the `products` of `read_catalog`."""
        name = scratch.write(products.select(["product_id", "variants", "text"]))
        return cls(scratch, name, len(products))

    def load(self) -> _Catalog:
        return _load(self)


class _Catalog:
    def __init__(self, table: pa.Table) -> None:
        self.table = table

    @functools.cached_property
    def ids(self) -> ProductIds:
        return ProductIds(self.table)

    @functools.cached_property
    def encoded(self) -> pa.Array:
        from amzn_match.model.records import encode_products  # It brings TensorFlow.

        return encode_products(self.table)


@functools.lru_cache(1)
def _load(catalog: StagedCatalog) -> _Catalog:
    if not storage.match(catalog.scratch.path(catalog.name)):
        raise catalog.scratch.unshared_error()
    return _Catalog(catalog.scratch.read(catalog.name))


def unload_catalog() -> None:
    _load.cache_clear()
