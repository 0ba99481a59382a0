"""Loading a table in this process: into memory if it fits, and onto disk if not."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from gradfit.data.blocks import DenseBlock, SparseBlock, SplitBlock
from gradfit.data.dataset import Dataset, Read, Roles
from gradfit.data.files import File
from gradfit.data.memory import require
from gradfit.data.sources import MemorySource, Rows
from gradfit.data.spool import SpoolSource
from gradfit.data.table.cells import Cells
from gradfit.data.table.chunks import Origin, Table
from gradfit.data.table.plan import Plan, expected_names
from gradfit.data.table.prepare import Prepared, prepare
from gradfit.data.table.schema import TableSchema
from gradfit.data.table.store import Store
from gradfit.data.threads import ahead, map_reduce


class _Encoded(NamedTuple):
    rows: Rows
    origin: Origin

    @property
    def nbytes(self) -> int:
        return 8 * (self.rows.X.entries + len(self.origin))


def load_files(files: Sequence[File], name: str, roles: Roles, read: Read) -> Dataset:
    from gradfit.data.readers.parts import open_files

    table = open_files(files, name, read, expected_names(roles, read))
    return _load(table, roles, read, Store(read.memory))


def load_frame(frame: Any, roles: Roles, read: Read) -> Dataset:
    from gradfit.data.readers.frames import open_with_roles

    table, roles = open_with_roles(frame, roles)
    return _load(table, roles, read, Store(read.memory, may_spool=False))


def _load(table: Table, roles: Roles, read: Read, store: Store[Any]) -> Dataset:
    plan = Plan.of(table, roles, read)
    try:
        store.extend(map(plan.cells, ahead(iter(table.chunks(plan.request)))))
        return _dataset(store, prepare(store, table, plan, roles, read))
    except BaseException:
        store.close()
        raise


def _dataset(store: Store[Any], prepared: Prepared) -> Dataset:
    schema = prepared.schema
    decode: Callable[[Any], Rows] = schema.encode
    is_view = schema.degree == 1 and not schema.categories and schema.quantities[0].fill is None
    if store.spool is None or not is_view:  # a view is so cheap that each pass can take it anew
        store.update(partial(_encoded, schema))
        decode = attrgetter("rows")
    if store.spool is not None:
        source = SpoolSource(store.spool, decode)
        return prepared.dataset(source, lambda row: _place((p.origin for p in store), row))
    origins = [part.origin for part in store]
    rows = _joined([part.rows for part in store.drain()])
    return prepared.dataset(MemorySource(rows), partial(_place, origins))


def _place(origins: Iterable[Origin], row: int) -> str:
    for origin in origins:
        if row < len(origin):
            return origin.place(row)
        row -= len(origin)
    raise IndexError(row)


def _encoded(schema: TableSchema, cells: Cells) -> _Encoded:
    if schema.degree > 1:
        size = 16 * len(cells) * len(schema.quantities) * schema.degree
        require(size, f"The powers up to degree {schema.degree}", "Lower --degree.")
    return _Encoded(schema.encode(cells), cells.origin)


def _joined(parts: list[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    y, weights, offset = (
        None if parts[0][field] is None else np.concatenate([part[field] for part in parts])
        for field in (1, 2, 3)
    )
    blocks: list[Any] = [part.X for part in parts]
    parts.clear()
    if not isinstance(blocks[0], SplitBlock):
        return Rows(_stacked(blocks), y, weights, offset)
    from scipy.sparse import vstack

    is_dense = blocks[0].is_dense
    indicators = SparseBlock(vstack([block.indicators.matrix for block in blocks], "csr"))
    blocks = [block.numeric for block in blocks]
    return Rows(SplitBlock(_stacked(blocks), indicators, is_dense), y, weights, offset)


def _stacked(blocks: list[DenseBlock]) -> DenseBlock:
    """One block from many, which are let go as they are copied, to free their memory."""
    edges = np.cumsum([0, *(block.shape[0] for block in blocks)])
    whole = np.empty((edges[-1], blocks[0].shape[1]), order="F")
    waiting = dict(enumerate(blocks))
    blocks.clear()

    def move(k: int) -> None:
        whole[edges[k] : edges[k + 1]] = waiting.pop(k).array

    map_reduce(move, lambda a, b: None, range(len(waiting)))
    return DenseBlock(whole)
