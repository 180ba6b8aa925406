"""Register tiles: the dot products of LANES points with HEIGHT others at once.

The LANES points are a *panel*, stored column by column so that one load holds a column of all of them.
The others stay ordinary rows, whose values are broadcast.
"""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils

from hpcclust.kernels.cpu import VECTOR_BITS
from hpcclust.kernels.simd import (
    INT32,
    Tile,
    Vector,
    address,
    broadcast,
    call_lanewise,
    operation,
    read_vector,
)

LANES = 16
HALF = LANES // 2
# Eight registers of sums hide the latency of two multiply-add units.
HEIGHT = 8 if VECTOR_BITS == 512 else 4


class TileOperands:
    """Emits the loop of a tile over a panel and HEIGHT picked rows."""

    def __init__(self, context: Any, builder: Any, kinds: tuple[Any, ...], values: tuple[Any, ...]) -> None:
        panels_type, rows_type, picks_type = kinds
        panels, panel_start, rows, picks, first = values
        self._builder = builder
        self._vector = context.get_value_type(Vector(rows_type.dtype, LANES))
        self._panel = address(context, builder, panels_type, panels, panel_start)
        self.depth = builder.extract_value(context.make_array(rows_type)(context, builder, rows).shape, 1)
        chosen = address(context, builder, picks_type, picks, first)
        self._rows = []
        for place in range(HEIGHT):
            row = builder.sext(builder.load(builder.gep(chosen, [INT32(place)])), self.depth.type)
            self._rows.append(address(context, builder, rows_type, rows, builder.mul(row, self.depth)))

    def accumulate(
        self,
        initial: Any,
        add: Callable[..., Any],
        first: Any = None,
        last: Any = None,
        also: Callable[[], None] = lambda: None,
        stride: int = 1,
    ) -> list[Any]:
        """For each row, `initial` after add(builder, total, panel column, row's value) for each column.

        A turn of the loop calls `also` and takes `stride` columns, which must divide their number.
        """
        builder, size = self._builder, self.depth.type
        sums = [cgutils.alloca_once_value(builder, initial) for _ in self._rows]
        with cgutils.for_range_slice(builder, first or size(0), last or self.depth, size(stride)) as (
            turn,
            _,
        ):
            also()
            for index in (builder.add(turn, size(step)) for step in range(stride)):
                column = builder.gep(self._panel, [builder.mul(index, size(LANES))])
                column = read_vector(builder, column, self._vector)
                for row, total in zip(self._rows, sums, strict=True):
                    value = broadcast(builder, builder.load(builder.gep(row, [index])), LANES)
                    builder.store(add(builder, builder.load(total), column, value), total)
        return [builder.load(total) for total in sums]


@operation
def product_tile(
    typer: Any, panels: Any, panel_start: Any, rows: Any, picks: Any, first: Any, initial: Any = None
) -> Any:
    """HEIGHT vectors: the panel at flat index `panel_start`, times each of rows[picks[first:first + HEIGHT]].

    Both arrays hold floats of one type, and the panel has as many columns as `rows`. The sums start
    from the vector `initial`, or from zero.
    """
    tile = Tile(Vector(rows.dtype, LANES), HEIGHT)

    def add(builder: Any, total: Any, column: Any, value: Any) -> Any:
        return call_lanewise(builder, "fma", column, value, total)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = TileOperands(context, builder, (panels, rows, picks), args[:5])
        start = args[5] if isinstance(initial, Vector) else context.get_value_type(tile.dtype)(None)
        return context.make_tuple(builder, tile, operands.accumulate(start, add))

    return tile(panels, types.intp, rows, picks, types.intp, initial or types.Omitted(None)), emit


# Three rounds of these lane patterns transpose 8 x 8 values, each with a single x86 instruction.
TRANSPOSE_ROUNDS = (
    (1, [0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15]),
    (2, [0, 1, 8, 9, 4, 5, 12, 13], [2, 3, 10, 11, 6, 7, 14, 15]),
    (4, [0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15]),
)
