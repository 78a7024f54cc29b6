"""An LSTM or GRU layer over a tile whose columns are steps in time, with backpropagation through time.

`Workspace.previous` says which earlier column each column follows. A minibatch may hold a single sequence, which could
not fill a vector of samples, so here vectors run along the neurons, and each sample has a record (see `cells`). Only
the products with the previous h wait for the step before. They are made a *wave* at a time: a run of columns of which
none follows another. All other products take many steps at once.
"""

from typing import Any, NamedTuple

from a3c.kernels import cells, tables
from a3c.kernels.cells import CARRIED, GATES, INPUT, STATE_AFTER, STATE_BEFORE, packed_size, padded, record_size
from a3c.kernels.compiling import Float32Rows, Float32s, Layers, inner, subroutine
from a3c.kernels.products import multiply, transpose
from a3c.kernels.simd import LANES, Pointer, at, filled, load, store
from a3c.kernels.workspace import Workspace

LOADED_ON_REQUEST = True  # every network imports this module, but only one with a recurrent layer calls it
FRESH, GIVEN = -1, -2
"""In `Workspace.previous`, these mark a column that starts from a zero state, and one whose state `set_state` gave."""
_CHUNK = 128  # the records of this many columns stay in the cache while the weights pass over them


class _Side(NamedTuple):
    """One of the layer's two weight matrices: that which reads the input, or that which reads the previous h."""

    weight: int
    bias: int
    size: int
    """The length of the vector that it reads."""
    place: int
    """Where that vector starts in a record."""
    packed: int
    """Where the matrix's copy starts in the layer's memory."""
    gates: int
    last_slot: int
    """The slot of its last gate. The others fill the slots from `GATES` on."""


@inner
def _side(layer: Any, of_state: bool) -> _Side:
    width, gates = padded(layer.outputs), 4 if layer.kind == tables.LSTM else 3
    if of_state:
        return _Side(
            layer.state_weight, layer.state_bias, layer.outputs, STATE_BEFORE * width, 4 * width, gates, GATES + 3
        )
    packed = 4 * width * (1 + width)
    return _Side(layer.weight, layer.bias, layer.inputs, INPUT * width, packed, gates, GATES + gates - 1)


@inner
def _slot(side: _Side, gate: int) -> int:
    return side.last_slot if gate == side.gates - 1 else GATES + gate


@inner
def _memory(layer: Any, space: Workspace) -> Pointer:
    return at(space.recurrent, layer.trunk * space.recurrent.shape[1])


@subroutine
def _multiply_panel(
    out: Pointer,
    out_stride: int,
    left: Pointer,
    row_stride: int,
    depth_stride: int,
    panel: Pointer,
    panel_stride: int,
    rows: int,
    depth: int,
    adding: bool,
) -> None:
    """Call `multiply` for one vector of columns. As a subroutine it is compiled once for all the products here."""
    if rows > 1 or depth % 4:
        multiply(out, out_stride, left, row_stride, depth_stride, panel, panel_stride, rows, LANES, depth, adding)
        return
    # A single sum would wait for its own last addition, so a lone sequence's row is summed in four parts.
    a, b, c, d = load(out, 0) if adding else filled(0.0), filled(0.0), filled(0.0), filled(0.0)
    for index in range(0, depth, 4):
        numbers, vectors = at(left, index * depth_stride), at(panel, index * panel_stride)
        a += numbers[0] * load(vectors, 0)
        b += numbers[depth_stride] * load(vectors, panel_stride)
        c += numbers[2 * depth_stride] * load(vectors, 2 * panel_stride)
        d += numbers[3 * depth_stride] * load(vectors, 3 * panel_stride)
    store(out, 0, (a + b) + (c + d))


@subroutine
def _transpose_exactly(out: Pointer, out_stride: int, source: Pointer, stride: int, rows: int, columns: int) -> None:
    """Set out[c, r] to source[r, c], and touch nothing beyond them."""
    whole_rows, whole_columns = rows // LANES * LANES, columns // 4 * 4
    transpose(out, out_stride, source, stride, whole_rows, whole_columns)
    for row in range(0 if whole_columns < columns else whole_rows, rows):
        for column in range(whole_columns if row < whole_rows else 0, columns):
            out[column * out_stride + row] = source[row * stride + column]


@subroutine
def pack(layers: Layers, weights: Float32s, space: Workspace) -> None:
    """Copy the recurrent layers' weights into the order in which `forward` reads them.

    Call it before `forward` whenever the weights have changed, or `backward` has run.
    """
    for index in range(len(layers)):
        layer = layers[index]
        if layer.kind < tables.FIRST_RECURRENT:
            continue
        memory, size, width = _memory(layer, space), layer.outputs, padded(layer.outputs)
        for lane in range(0, 4 * width, LANES):
            store(memory, lane, 0.0)
        for of_state in range(2):
            side = _side(layer, of_state == 1)
            for gate in range(side.gates):
                biases, own = at(memory, (_slot(side, gate) - GATES) * width), at(weights, side.bias + gate * size)
                for neuron in range(size):
                    biases[neuron] += own[neuron]
                for first in range(0, size, LANES):
                    panel = at(memory, side.packed + (gate * width + first) * side.size)
                    rows = at(weights, side.weight + (gate * size + first) * side.size)
                    _transpose_exactly(panel, LANES, rows, side.size, min(LANES, size - first), side.size)


@subroutine
def _copy_state(layers: Layers, space: Workspace, column: int, states: Float32Rows, row: int, afterwards: bool) -> None:
    for index in range(len(layers)):
        layer = layers[index]
        if layer.kind < tables.FIRST_RECURRENT:
            continue
        size, width, parts = layer.outputs, padded(layer.outputs), 2 if layer.kind == tables.LSTM else 1
        record = at(
            _memory(layer, space),
            packed_size(layer.inputs, layer.outputs) + column * record_size(layer.inputs, layer.outputs),
        )
        for part in range(parts):
            own = at(record, ((STATE_AFTER if afterwards else STATE_BEFORE) + part) * width)
            given = at(states, row * states.shape[1] + (layer.trunk * parts + part) * size)
            source, target = (own, given) if afterwards else (given, own)
            for neuron in range(size):
                target[neuron] = source[neuron]


@inner
def set_state(layers: Layers, space: Workspace, column: int, states: Float32Rows, row: int) -> None:
    """Let a column start from a row of `states`."""
    _copy_state(layers, space, column, states, row, False)
    space.previous[column] = GIVEN


@inner
def get_state(layers: Layers, space: Workspace, column: int, states: Float32Rows, row: int) -> None:
    """Copy the state in which `forward` left a column to a row of `states`."""
    _copy_state(layers, space, column, states, row, True)


@inner
def _in_turn(index: int, count: int, turn: int) -> int:
    """Count up on even turns and down on odd ones, so that each pass over weights begins with those still cached."""
    return count - 1 - index if turn % 2 else index


@inner
def _add_to_gates(
    side: _Side, memory: Pointer, records: Pointer, stride: int, width: int, count: int, turn: int
) -> None:
    for gate_index in range(side.gates):
        for vector in range(width // LANES):
            gate, first = _in_turn(gate_index, side.gates, turn), _in_turn(vector, width // LANES, turn) * LANES
            out = at(records, _slot(side, gate) * width + first)
            panel = at(memory, side.packed + (gate * width + first) * side.size)
            _multiply_panel(out, stride, at(records, side.place), stride, 1, panel, LANES, count, side.size, True)


@subroutine
def forward(layers: Layers, index: int, space: Workspace, count: int) -> None:
    """Compute the rows of layer `index` from those of its source, with the weights that `pack` copied."""
    layer, previous, row_stride = layers[index], space.previous, space.values.shape[1]
    memory, stride, width = _memory(layer, space), record_size(layer.inputs, layer.outputs), padded(layer.outputs)
    records = at(memory, packed_size(layer.inputs, layer.outputs))
    for chunk in range(0, count, _CHUNK):
        size, own = min(_CHUNK, count - chunk), at(records, chunk * stride)
        source = at(space.values, layer.source * row_stride + chunk)
        _transpose_exactly(at(own, INPUT * width), stride, source, row_stride, layer.inputs, size)
        for column in range(size):
            for lane in range(0, 4 * width, LANES):
                store(own, column * stride + GATES * width + lane, load(memory, lane))
        _add_to_gates(_side(layer, False), memory, own, stride, width, size, 0)

        first = last = chunk
        while first < chunk + size:
            while last < chunk + size and previous[last] < first:
                state, before = at(records, last * stride + STATE_BEFORE * width), previous[last]
                for lane in range(0, 0 if before == GIVEN else 2 * width, LANES):
                    store(
                        state,
                        lane,
                        filled(0.0) if before == FRESH else load(records, before * stride + STATE_AFTER * width + lane),
                    )
                last += 1
            _add_to_gates(_side(layer, True), memory, at(records, first * stride), stride, width, last - first, first)
            for column in range(first, last):
                cells.forward(layer.kind, at(records, column * stride), width)
            first = last

        target = at(space.values, layer.target * row_stride + chunk)
        _transpose_exactly(target, row_stride, at(own, STATE_AFTER * width), stride, size, layer.outputs)


@inner
def _pack_for_backward(side: _Side, size: int, weights: Float32s, memory: Pointer) -> None:
    """Copy a matrix as panels of one vector of its columns, so that a product reads aligned memory in one run."""
    rows = side.gates * size
    for first in range(0, side.size, LANES):
        panel, source = at(memory, side.packed + first * rows), at(weights, side.weight + first)
        for row in range(rows):
            if first + LANES <= side.size:
                store(panel, row * LANES, load(source, row * side.size))
            else:
                for lane in range(side.size - first):
                    panel[row * LANES + lane] = source[row * side.size + lane]


@inner
def _pass_back(side: _Side, size: int, memory: Pointer, records: Pointer, stride: int, count: int, turn: int) -> None:
    """Compute the gradient of the vector that `side` reads. It replaces the input, or is added to `CARRIED`."""
    is_input, vectors = side.place == INPUT * padded(size), padded(side.size) // LANES
    for vector in range(vectors):
        for gate_index in range(side.gates):
            gate, first = _in_turn(gate_index, side.gates, turn), _in_turn(vector, vectors, turn) * LANES
            out = at(records, (INPUT if is_input else CARRIED) * padded(size) + first)
            gates = at(records, _slot(side, gate) * padded(size))
            panel = at(memory, side.packed + (first * side.gates + gate * LANES) * size)
            _multiply_panel(out, stride, gates, stride, 1, panel, LANES, count, size, gate_index > 0 or not is_input)


@inner
def _add_gradient(
    side: _Side, size: int, records: Pointer, stride: int, count: int, gradient: Float32s, spare: Pointer
) -> None:
    for gate in range(side.gates):
        gates = at(records, _slot(side, gate) * padded(size))
        for first in range(0, side.size, LANES):
            place, lanes = at(gradient, side.weight + gate * size * side.size + first), side.size - first
            out, out_stride = (place, side.size) if lanes >= LANES else (spare, LANES)
            _multiply_panel(
                out, out_stride, gates, 1, stride, at(records, side.place + first), stride, size, count, lanes >= LANES
            )
            for neuron in range(0 if lanes >= LANES else size):
                for lane in range(lanes):
                    place[neuron * side.size + lane] += spare[neuron * LANES + lane]
        for first in range(0, size, LANES):
            summed, biases = filled(0.0), at(gradient, side.bias + gate * size + first)
            for column in range(count):
                summed += load(gates, column * stride + first)
            store(spare, 0, summed)
            for lane in range(min(LANES, size - first)):
                biases[lane] += spare[lane]


@subroutine
def backward(layers: Layers, index: int, weights: Float32s, space: Workspace, count: int, gradient: Float32s) -> None:
    """Add to the gradient of layer `index`'s weights, and set the deltas of its source, which feeds no other layer."""
    layer, previous, row_stride = layers[index], space.previous, space.values.shape[1]
    memory, stride, size, width = (
        _memory(layer, space),
        record_size(layer.inputs, layer.outputs),
        layer.outputs,
        padded(layer.outputs),
    )
    records, of_input, of_state = (
        at(memory, packed_size(layer.inputs, layer.outputs)),
        _side(layer, False),
        _side(layer, True),
    )
    for side in range(2):
        _pack_for_backward(of_state if side else of_input, size, weights, memory)
    deltas = at(space.deltas, layer.target * row_stride)
    _transpose_exactly(at(records, STATE_AFTER * width), stride, deltas, row_stride, size, count)
    for column in range(count):
        for lane in range(0, width, LANES):
            store(records, column * stride + (STATE_AFTER + 1) * width + lane, 0.0)

    for chunk in range((count - 1) // _CHUNK * _CHUNK, -1, -_CHUNK):
        columns, own = min(_CHUNK, count - chunk), at(records, chunk * stride)
        first = last = chunk + columns
        while last > chunk:
            awaited = chunk - 1  # this is the latest column that needs a gradient from the wave
            while first - 1 > awaited:
                first -= 1
                awaited = max(awaited, previous[first])
                cells.backward(layer.kind, at(records, first * stride), width)
            _pass_back(of_state, size, memory, at(records, first * stride), stride, last - first, first)
            for column in range(first, last):
                record, state = (
                    at(records, column * stride),
                    at(records, previous[column] * stride + STATE_AFTER * width),
                )
                for lane in range(0, width if previous[column] >= 0 else 0, LANES):
                    store(state, lane, load(state, lane) + load(record, CARRIED * width + lane))
                    store(state, width + lane, load(record, (STATE_AFTER + 1) * width + lane))
            last = first

        for side in range(2):
            _add_gradient(of_state if side else of_input, size, own, stride, columns, gradient, at(space.spare, 0))
        if layer.backward != tables.STOPS:
            _pass_back(of_input, size, memory, own, stride, columns, 0)
            source = at(space.deltas, layer.source * row_stride + chunk)
            _transpose_exactly(source, row_stride, at(own, INPUT * width), stride, columns, layer.inputs)
