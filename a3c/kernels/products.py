"""The matrix products. One routine serves the forward pass and both gradients, whichever way the weights are stored."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from a3c.kernels.compiling import inner, subroutine
from a3c.kernels.simd import FLOATS, LANES, Pointer, address, at, call, instruction, load, shuffle, splat, store

_POINTER, _INT = types.CPointer(types.float32), types.int64
_HEIGHTS = 6, 4, 2, 1  # six rows fill the registers of AVX and NEON, and the others take what is left over
_FAR = 256  # if a matrix's rows are this many floats apart, reading across them thrashes the caches
_PACKED_ROWS, _PACKED_DEPTH = 3 * LANES, 2048 // LANES
PACKED_SIZE = _PACKED_ROWS * _PACKED_DEPTH


@instruction(types.none, _INT, _POINTER, _INT, _POINTER, _INT, _INT, _POINTER, _INT, _INT, types.boolean)
def _block(builder: Any, height: Any, *values: Any) -> None:
    """Do `multiply` for one of the `_HEIGHTS` and one vector of columns, whose sums stay in registers."""
    for rows in _HEIGHTS:
        with builder.if_then(builder.icmp_signed("==", height, height.type(rows))):
            _emit_block(builder, [height.type(row) for row in range(rows)], *values)


def _emit_block(builder: Any, rows: list[Any], *values: Any) -> None:
    out, out_stride, left, row_stride, depth_stride, right, right_stride, depth, adding = values
    places = [address(builder, out, builder.mul(row, out_stride)) for row in rows]
    sums = [cgutils.alloca_once_value(builder, ir.Constant(FLOATS, None)) for _ in rows]
    with builder.if_then(adding):
        for place, own in zip(places, sums, strict=True):
            builder.store(builder.load(place, align=4), own)
    starts = [_opaque(builder, builder.gep(left, [builder.mul(row, row_stride)])) for row in rows]
    with cgutils.for_range(builder, depth) as loop:
        vector = builder.load(address(builder, right, builder.mul(loop.index, right_stride)), align=4)
        offset = builder.mul(loop.index, depth_stride)
        for start, own in zip(starts, sums, strict=True):
            number = splat(builder, builder.load(builder.gep(start, [offset])))
            builder.store(call(builder, f"llvm.fmuladd.v{LANES}f32", FLOATS, number, vector, builder.load(own)), own)
        body = builder.block
    _forbid_unrolling(builder.module, body)
    for place, own in zip(places, sums, strict=True):
        builder.store(builder.load(own), place, align=4)


def _opaque(builder: Any, pointer: Any) -> Any:
    """Keep `pointer` in a register of its own. LLVM would otherwise recompute each row's address in every pass."""
    return builder.asm(ir.FunctionType(pointer.type, [pointer.type]), "", "=r,0", [pointer], side_effect=False)


def _forbid_unrolling(module: Any, loop_body: Any) -> None:
    """Keep LLVM from unrolling a loop, which would gain nothing, spill registers, and slow the compiler."""
    hint = module.add_metadata(["llvm.loop.unroll.disable"])
    hints = ir.MDValue(module, [], str(len(module.metadata)))
    hints.operands = hints, hint
    loop_body.terminator.set_metadata("llvm.loop", hints)


@inner
def multiply(
    out: Pointer,
    out_stride: int,
    left: Pointer,
    row_stride: int,
    depth_stride: int,
    right: Pointer,
    right_stride: int,
    rows: int,
    columns: int,
    depth: int,
    adding: bool,
) -> None:
    """Set out[r, c] to the sum over d of left[r, d] right[d, c], or add that. Columns round up to whole vectors."""
    for column in range(0, columns, LANES):
        row = 0
        while row < rows:
            rest = rows - row
            # Eight rows go as two fours, since two alone would wait for their own sums.
            height = 6 if rest >= 6 and rest != 8 else 4 if rest >= 4 else 2 if rest >= 2 else 1
            place, numbers, panel = at(out, row * out_stride + column), at(left, row * row_stride), at(right, column)
            _block(height, place, out_stride, numbers, row_stride, depth_stride, panel, right_stride, depth, adding)
            row += height


@inner
def apply_matrix(
    out: Pointer,
    matrix: Pointer,
    row_stride: int,
    depth_stride: int,
    source: Pointer,
    stride: int,
    rows: int,
    columns: int,
    depth: int,
    adding: bool,
    spare: Pointer,
) -> None:
    """Multiply a layer's weights by rows of the workspace, as `multiply` does. `spare` needs `PACKED_SIZE` floats."""
    # Read across its rows, a wide matrix falls into a few places of the caches, so pieces of it are first copied.
    is_far = row_stride == 1 and depth_stride >= _FAR and columns > LANES
    packed = rows // _PACKED_ROWS * _PACKED_ROWS if is_far else 0
    for done in range(0, depth if packed else 0, _PACKED_DEPTH):
        length = _PACKED_DEPTH if done + _PACKED_DEPTH < depth else depth - done
        for row in range(0, packed, _PACKED_ROWS):
            for index in range(length):
                for lane in range(0, _PACKED_ROWS, LANES):
                    store(spare, index * _PACKED_ROWS + lane, load(matrix, (done + index) * depth_stride + row + lane))
            place, part, adds = at(out, row * stride), at(source, done * stride), adding or done > 0
            multiply(place, stride, spare, 1, _PACKED_ROWS, part, stride, _PACKED_ROWS, columns, length, adds)
    place, rest = at(out, packed * stride), at(matrix, packed)
    multiply(place, stride, rest, row_stride, depth_stride, source, stride, rows - packed, columns, depth, adding)


@instruction(types.none, _POINTER, _INT, _POINTER, _INT)
def _transpose_block(builder: Any, out: Any, out_stride: Any, rows: Any, stride: Any) -> None:
    """Transpose four columns of `LANES` rows into four vectors."""
    four = ir.VectorType(ir.FloatType(), 4)
    groups = []
    for first in range(4):  # rows first, first + 4, ... go side by side, so that no shuffle crosses 128 bits
        offsets = (builder.mul(stride.type(row), stride) for row in range(first, LANES, 4))
        parts = [builder.load(address(builder, rows, offset, four), align=4) for offset in offsets]
        while len(parts) > 1:
            both = list(range(2 * parts[0].type.count))
            parts = [shuffle(builder, a, b, both) for a, b in zip(parts[::2], parts[1::2], strict=True)]
        groups += parts
    for _ in range(2):
        groups = [
            shuffle(builder, a, b, [lane // 4 * 4 + half + lane % 4 // 2 + lane % 2 * LANES for lane in range(LANES)])
            for a, b in (groups[0::2], groups[1::2])
            for half in (0, 2)
        ]
    for column, vector in enumerate(groups):
        builder.store(vector, address(builder, out, builder.mul(stride.type(column), out_stride)), align=4)


@subroutine
def transpose(out: Pointer, out_stride: int, source: Pointer, stride: int, rows: int, columns: int) -> None:
    """Set out[c, r] to source[r, c]. Rows round up to whole vectors, and columns to fours."""
    for row in range(0, rows, LANES):
        for column in range(0, columns, 4):
            _transpose_block(at(out, column * out_stride + row), out_stride, at(source, row * stride + column), stride)


@inner
def add_row_products(
    out: Pointer,
    left_stride: int,
    right_stride: int,
    left: Pointer,
    left_rows: int,
    right: Pointer,
    right_rows: int,
    stride: int,
    count: int,
    spare: Pointer,
) -> None:
    """Add to out[l, r] the dot product of the first `count` columns of left[l] and right[r]: a weight's gradient.

    Up to `LANES` rows past the last are read, and not used. `spare` needs `LANES` x (`stride` + either side's rows).
    """
    # Vectors run along the right side, unless it is too short to fill them.
    if 2 * right_rows <= min(LANES, left_rows + right_rows):
        left, left_rows, left_stride, right, right_rows, right_stride = (
            right, right_rows, right_stride, left, left_rows, left_stride
        )  # fmt: skip
    sums = at(spare, stride * LANES)
    for first in range(0, right_rows, LANES):
        transpose(spare, LANES, at(right, first * stride), stride, LANES, count)
        lanes, place = min(LANES, right_rows - first), at(out, first * right_stride)
        fits = lanes == LANES and right_stride == 1
        target, target_stride = (place, left_stride) if fits else (sums, LANES)
        multiply(target, target_stride, left, stride, 1, spare, LANES, left_rows, LANES, count, fits)
        if not fits:
            for row in range(left_rows):
                for lane in range(lanes):
                    place[row * left_stride + lane * right_stride] += sums[row * LANES + lane]
