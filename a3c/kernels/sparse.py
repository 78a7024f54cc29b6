"""Matrix products that skip zeros. After a relu, half or more of the values and of their deltas are zero.

In `products` a vector holds many samples, which are seldom all zero. Here it holds many neurons of one sample instead,
so each zero saves a whole row of weights. That also suits a tile with too few samples to fill a vector.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from a3c.kernels.compiling import inner, subroutine
from a3c.kernels.products import transpose
from a3c.kernels.simd import FLOATS, LANES, Pointer, address, at, call, filled, instruction, load, splat, store

_POINTER, _INT, _WORD = types.CPointer(types.float32), types.int64, ir.IntType(64)
_NARROW, _WIDE = 2 * LANES, 4 * LANES  # fewer sums than these would wait for each other
_DEPTH = 64  # one word has a bit for each row of a panel, and the panel fits the fastest cache
_MASKS, _SUMS = _DEPTH * _WIDE, _DEPTH * _WIDE + 2 * LANES  # the places in `spare` that follow the panel
_COST_OF_TRANSPOSING, _COST_OF_A_NONZERO = 5, 1.4  # measured, in multiply-adds of the dense product


def spare_size(stride: int) -> int:
    """Return the floats of scratch memory that the products need for a workspace whose rows are `stride` apart."""
    return _SUMS + (stride + LANES) * _WIDE


def _is_nonzero(builder: Any, pointer: Any, offset: Any) -> Any:
    """NaN counts as nonzero, so that it reaches the result."""
    vector = builder.load(address(builder, pointer, offset), align=4)
    return builder.fcmp_unordered("!=", vector, ir.Constant(FLOATS, None))


@instruction(_INT, _POINTER, _INT)
def _nonzero_bits(builder: Any, pointer: Any, offset: Any) -> Any:
    """Return a bit for each nonzero lane of the vector at that place."""
    return builder.zext(builder.bitcast(_is_nonzero(builder, pointer, offset), ir.IntType(LANES)), _WORD)


@instruction(types.none, _POINTER, _POINTER, _INT, _INT)
def _mark_columns(builder: Any, masks: Any, rows: Any, stride: Any, count: Any) -> None:
    """Write a word for each of a vector of columns, with a bit for each of its `count` rows that is nonzero."""
    words = ir.VectorType(_WORD, LANES)
    marks = cgutils.alloca_once_value(builder, ir.Constant(words, None))
    with cgutils.for_range(builder, count) as loop:
        is_nonzero, before = _is_nonzero(builder, rows, builder.mul(loop.index, stride)), builder.load(marks)
        bit = splat(builder, builder.shl(_WORD(1), loop.index))
        builder.store(builder.select(is_nonzero, builder.or_(before, bit), before), marks)
    builder.store(builder.load(marks), builder.bitcast(masks, words.as_pointer()), align=4)


@instruction(_INT, _POINTER, _INT)
def _word_at(builder: Any, masks: Any, index: Any) -> Any:
    return builder.load(builder.gep(builder.bitcast(masks, _WORD.as_pointer()), [index]), align=4)


@instruction(_INT, _INT)
def _lowest_bit(builder: Any, word: Any) -> Any:
    return call(builder, "llvm.cttz.i64", _WORD, word, cgutils.true_bit)


@instruction(_INT, _INT)
def _count_bits(builder: Any, word: Any) -> Any:
    return builder.ctpop(word)


@inner
def _first_bits(count: int) -> int:
    return -1 if count >= _DEPTH else (1 << count) - 1


@inner
def _add_rows(out: Pointer, numbers: Pointer, stride: int, mask: int, panel: Pointer, width: int, adding: bool) -> None:
    """Sum those rows of the `panel` that the `mask` names, each times its number, into `width` floats of `out`."""
    a = b = c = d = filled(0.0)
    if adding:
        a, b = load(out, 0), load(out, LANES)
    if width == _WIDE:
        if adding:
            c, d = load(out, 2 * LANES), load(out, 3 * LANES)
        while mask:
            index, mask = _lowest_bit(mask), mask & (mask - 1)
            number, row = filled(numbers[index * stride]), at(panel, index * _WIDE)
            a, b = a + number * load(row, 0), b + number * load(row, LANES)
            c, d = c + number * load(row, 2 * LANES), d + number * load(row, 3 * LANES)
        store(out, 2 * LANES, c)
        store(out, 3 * LANES, d)
    else:
        while mask:  # two rows at a time, or else each sum would wait for its own last addition
            index, mask = _lowest_bit(mask), mask & (mask - 1)
            number, row = filled(numbers[index * stride]), at(panel, index * _NARROW)
            a, b = a + number * load(row, 0), b + number * load(row, LANES)
            if not mask:
                break
            index, mask = _lowest_bit(mask), mask & (mask - 1)
            number, row = filled(numbers[index * stride]), at(panel, index * _NARROW)
            c, d = c + number * load(row, 0), d + number * load(row, LANES)
        a, b = a + c, b + d
    store(out, 0, a)
    store(out, LANES, b)


@inner
def _pays(nonzeros: int, depth: int, transposed: int, dense: int) -> bool:
    return _COST_OF_A_NONZERO * nonzeros + _COST_OF_TRANSPOSING * transposed < depth * dense


@subroutine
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
    spare: Pointer,
) -> int:
    """Do `products.apply_matrix` for as many of the first rows as gain by it, and return their number."""
    if rows < _NARROW or not (row_stride == 1 or (depth_stride == 1 and depth % 4 == 0)):
        return 0
    sampled, nonzeros, padded = min(columns, LANES), 0, (columns + LANES - 1) // LANES * LANES
    for index in range(depth):
        nonzeros += _count_bits(_nonzero_bits(source, index * stride) & _first_bits(sampled))
    if not _pays(nonzeros * columns // sampled, depth, depth + padded, padded):
        return 0
    masks, sums = at(spare, _MASKS), at(spare, _SUMS)
    for first in range(0, rows - _NARROW + 1, _WIDE):
        width = _WIDE if first + _WIDE <= rows else _NARROW
        for done in range(0, depth, _DEPTH):
            length, weights = min(_DEPTH, depth - done), at(matrix, first * row_stride + done * depth_stride)
            if row_stride == 1:
                for index in range(length):
                    for lane in range(0, width, LANES):
                        store(spare, index * width + lane, load(weights, index * depth_stride + lane))
            else:
                transpose(spare, width, weights, row_stride, width, length)
            for column in range(columns):
                numbers = at(source, done * stride + column)
                if column % LANES == 0:
                    _mark_columns(masks, numbers, stride, length)
                mask = _word_at(masks, column % LANES)
                _add_rows(at(sums, column * width), numbers, stride, mask, spare, width, done > 0)
        transpose(at(out, first * stride), stride, sums, width, columns, width)
    return rows // _NARROW * _NARROW


@subroutine
def add_row_products(
    out: Pointer,
    out_stride: int,
    left: Pointer,
    left_rows: int,
    right: Pointer,
    right_rows: int,
    stride: int,
    count: int,
    spare: Pointer,
) -> int:
    """Do `products.add_row_products` for as many of the first rows of `right` as gain by it, and return their number.

    The zeros that count are those of `left`. The results for one row of `left` must be adjacent.
    """
    if right_rows < _NARROW:
        return 0
    sampled, nonzeros = min(count, LANES), 0
    for row in range(left_rows):
        nonzeros += _count_bits(_nonzero_bits(left, row * stride) & _first_bits(sampled))
    if not _pays(nonzeros, left_rows, 0, sampled):
        return 0
    for first in range(0, right_rows - _NARROW + 1, _WIDE):
        width = _WIDE if first + _WIDE <= right_rows else _NARROW
        for done in range(0, count, _DEPTH):
            length = min(_DEPTH, count - done)
            transpose(spare, width, at(right, first * stride + done), stride, width, length)
            for row in range(left_rows):
                numbers, mask = at(left, row * stride + done), 0
                for lane in range(0, _DEPTH, LANES):
                    mask |= _nonzero_bits(numbers, lane) << lane
                if mask & _first_bits(length):
                    _add_rows(
                        at(out, row * out_stride + first), numbers, 1, mask & _first_bits(length), spare, width, True
                    )
    return right_rows // _NARROW * _NARROW
