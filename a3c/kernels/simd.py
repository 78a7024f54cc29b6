"""A vector of float32 lanes for numba, with arithmetic, so that no loop depends on the compiler vectorising it.

LLVM spreads a vector over the registers that the processor has: two of AVX-512, AVX or SSE, or four of NEON.
"""

import operator
import platform
from collections.abc import Callable
from inspect import Parameter, Signature
from typing import Annotated, Any, TypeAlias

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import lower_builtin, models, register_model, type_callable

Vector: TypeAlias = Any
Pointer: TypeAlias = Annotated[Any, types.CPointer(types.float32)]
"""The address of a float32. Unlike an array view, it costs nothing to make or to pass."""

CPU_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES


def _lanes() -> int:
    features = CPU_FEATURES.split(",")
    if "+avx512f" in features:
        return 32
    return 16 if "+avx" in features or platform.machine().lower() in ("arm64", "aarch64") else 8


LANES = _lanes()
CACHE_LINE = 16
"""The number of floats in a cache line."""
FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INDEX = ir.IntType(32)
_BITS = ir.VectorType(_INDEX, LANES)
_MANTISSA_BITS = ir.Constant(_BITS, [23] * LANES)
ROUNDER = 1.5 * 2**23
"""Adding this number rounds a float32 to a whole number, which then stands in the lowest bits."""
_FUSED = ("contract",)  # this lets a product and a sum become one instruction


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, name: str, element: Any) -> None:
        self.element = element
        super().__init__(name)


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _VectorType) -> None:
        super().__init__(manager, kind, ir.VectorType(kind.element, LANES))


_vector, _mask = _VectorType("a3c_vector", ir.FloatType()), _VectorType("a3c_mask", ir.IntType(1))
_pointer = types.CPointer(types.float32)


def instruction(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Make `emit(builder, *values)`, which writes LLVM's code, callable from kernels.

    A number that is given for a vector fills all its lanes, and an array that is given for a pointer is its start.
    """

    def decorate(emit: Callable[..., Any]) -> Callable[..., Any]:
        def stub(*arguments: Any) -> Any:
            raise TypeError(f"{emit.__name__} can be called from kernels only")

        def typer(*arguments: Any) -> Any:
            return result

        names = [Parameter(f"argument{index}", Parameter.POSITIONAL_OR_KEYWORD) for index in range(len(parameters))]
        vars(typer)["pysig"] = Signature(names)
        stub.__name__, stub.__doc__ = emit.__name__, emit.__doc__
        type_callable(stub)(lambda context: typer)
        lower_builtin(stub, types.VarArg(types.Any))(_lowering(emit, parameters))
        return stub

    return decorate


def _lowering(emit: Callable[..., Any], parameters: tuple[Any, ...]) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def converted(value: Any, given: Any, wanted: Any) -> Any:
            if wanted is _vector and given != _vector:
                return splat(builder, context.cast(builder, value, given, types.float32))
            if isinstance(given, types.Array) and types.CPointer(given.dtype) == wanted:
                return context.make_array(given)(context, builder, value).data
            return context.cast(builder, value, given, wanted)

        emitted = emit(builder, *map(converted, values, signature.args, parameters))
        return context.get_dummy_value() if emitted is None else emitted

    return lower


def shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INDEX, len(lanes)), lanes))


def splat(builder: Any, number: Any) -> Any:
    first = builder.insert_element(ir.Constant(ir.VectorType(number.type, LANES), ir.Undefined), number, _INDEX(0))
    return shuffle(builder, first, first, [0] * LANES)


def address(builder: Any, pointer: Any, offset: Any, kind: Any = FLOATS) -> Any:
    return builder.bitcast(builder.gep(pointer, [offset]), kind.as_pointer())


def call(builder: Any, name: str, result: Any, *values: Any, **options: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values, **options)


def _define_operator(function: Any, result: Any, emit: Callable[..., Any]) -> None:
    type_callable(function)(lambda context: lambda left, right: result if _vector in (left, right) else None)
    for pair in ((_VectorType, _VectorType), (_VectorType, types.Number), (types.Number, _VectorType)):
        lower_builtin(function, *pair)(_lowering(emit, (_vector, _vector)))


for _name, _method in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    for _function in (getattr(operator, _name), getattr(operator, f"i{_name}")):
        _define_operator(_function, _vector, lambda builder, a, b, m=_method: getattr(builder, m)(a, b, flags=_FUSED))
for _function, _sign in ((operator.lt, "<"), (operator.gt, ">"), (operator.eq, "==")):
    _define_operator(_function, _mask, lambda builder, a, b, sign=_sign: builder.fcmp_ordered(sign, a, b))


@instruction(_pointer, _pointer, types.int64)
def at(builder: Any, pointer: Any, offset: Any) -> Any:
    """Return the address that lies `offset` floats past `pointer`, or past the start of an array."""
    return builder.gep(pointer, [offset])


@instruction(_vector, _vector)
def filled(builder: Any, number: Any) -> Any:
    """Return a vector with `number` in every lane."""
    return number


@instruction(_vector)
def lane_numbers(builder: Any) -> Any:
    return ir.Constant(FLOATS, [float(lane) for lane in range(LANES)])


@instruction(_vector, _pointer, types.int64)
def load(builder: Any, pointer: Any, offset: Any) -> Any:
    return builder.load(address(builder, pointer, offset), align=4)


@instruction(types.none, _pointer, types.int64, _vector)
def store(builder: Any, pointer: Any, offset: Any, vector: Any) -> None:
    builder.store(vector, address(builder, pointer, offset), align=4)


@instruction(_vector, _mask, _vector, _vector)
def where(builder: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    """Choose lane by lane, as `np.where` does. A comparison with NaN is false."""
    return builder.select(mask, if_true, if_false)


@instruction(_vector, _vector, _vector)
def clipped(builder: Any, vector: Any, limit: Any) -> Any:
    """Clip each lane to plus or minus `limit`. NaN stays NaN."""
    vector = builder.select(builder.fcmp_ordered("<", limit, vector), limit, vector)
    lowest = builder.fneg(limit)
    return builder.select(builder.fcmp_ordered(">", lowest, vector), lowest, vector)


@instruction(types.float32, _vector)
def total(builder: Any, vector: Any) -> Any:
    """Return the sum of the lanes."""
    single = ir.FloatType()
    return call(builder, f"llvm.vector.reduce.fadd.v{LANES}f32", single, single(-0.0), vector, fastmath=("reassoc",))


@instruction(_vector, _vector)
def power_of_two(builder: Any, whole: Any) -> Any:
    """Raise 2 to whole powers from -127, which gives 0, to 128, which gives infinity."""
    biased = builder.bitcast(builder.fadd(whole, ir.Constant(FLOATS, [ROUNDER + 127] * LANES)), _BITS)
    return builder.bitcast(builder.shl(biased, _MANTISSA_BITS), FLOATS)


@instruction(_vector, _vector)
def exponent(builder: Any, positive: Any) -> Any:
    """Return the whole part of the logarithm to base 2."""
    biased = builder.sitofp(builder.lshr(builder.bitcast(positive, _BITS), _MANTISSA_BITS), FLOATS)
    return builder.fsub(biased, ir.Constant(FLOATS, [127.0] * LANES))
