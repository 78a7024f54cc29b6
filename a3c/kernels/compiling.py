"""The decorators that make Python functions into compiled ones, and the types of their arguments."""

import ctypes
from collections.abc import Callable
from functools import cached_property, partial, wraps
from types import NoneType
from typing import Annotated, Any, Generic, ParamSpec, TypeAlias, TypeVar, get_args, get_origin, get_type_hints

import numba
from llvmlite import binding
from numba import types
from numba.core import cgutils
from numba.core.caching import CompileResultCacheImpl, FunctionCache, UserProvidedCacheLocator
from numba.extending import lower_builtin, register_jitable, type_callable

from a3c.kernels.loading import load_imported
from a3c.kernels.tables import AXIS, FEATURE, LAYER
from a3c.support.trees import Array

Float32s: TypeAlias = Annotated[Array, types.float32[::1]]
Float32Rows: TypeAlias = Annotated[Array, types.float32[:, ::1]]
Float32Grid: TypeAlias = Annotated[Array, types.float32[:, :, ::1]]
Doubles: TypeAlias = Annotated[Array, types.float64[::1]]
DoubleRows: TypeAlias = Annotated[Array, types.float64[:, ::1]]
DoubleGrid: TypeAlias = Annotated[Array, types.float64[:, :, ::1]]
Ints: TypeAlias = Annotated[Array, types.int64[::1]]
Int32s: TypeAlias = Annotated[Array, types.int32[::1]]
IntRows: TypeAlias = Annotated[Array, types.int64[:, ::1]]
Flags: TypeAlias = Annotated[Array, types.boolean[::1]]
FlagRows: TypeAlias = Annotated[Array, types.boolean[:, ::1]]
Features: TypeAlias = Annotated[Array, numba.from_dtype(FEATURE)[::1]]
Axes: TypeAlias = Annotated[Array, numba.from_dtype(AXIS)[::1]]
Layers: TypeAlias = Annotated[Array, numba.from_dtype(LAYER)[::1]]

# Kernels allocate nothing, so they need no reference counts. There is no `fastmath`, which would assume away NaN.
_OPTIONS = {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True, "no_rewrites": True}
_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean, NoneType: types.none}

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def inner(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Decorate a small function that only compiled code calls. It is compiled into each of its callers."""
    register_jitable(**_OPTIONS)(function)
    return function


def inlined(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Decorate an `inner` function that has one caller and large callees, which LLVM would otherwise optimise twice."""
    return numba.njit(inline="always")(function)  # type: ignore[no-any-return]


class _Locator(UserProvidedCacheLocator):  # type: ignore[misc]
    @classmethod
    def from_function(cls, function: Any, file: str) -> Any:
        """Accept a read-only folder, as in an image that another user built. numba's own locator refuses one."""
        return cls(function, file)


class _Storage(CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Locator,)


class _Cache(FunctionCache):  # type: ignore[misc]
    _impl_class = _Storage

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Load without importing numba's whole compiler, as numba's own method does. That takes half a second."""
        try:
            return self._load_overload(signature, context)
        except Exception:  # a damaged file can raise nearly anything
            self.flush()
            return None


class _Compiled:
    """A function that is compiled on its own, for exactly its annotated types."""

    options = _OPTIONS | {"no_cpython_wrapper": True}

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self.symbol = function, f"{function.__module__}.{function.__name__}"
        hints = get_type_hints(function, include_extras=True)
        self.signature = _numba_type(hints.pop("return"))(*map(_numba_type, hints.values()))
        self.module = function.__module__.rpartition(".")[2]
        self.is_loaded_on_request: bool = function.__globals__.get("LOADED_ON_REQUEST", False)
        self.address = ctypes.c_void_p()
        """Where the machine code is, once it is loaded. Callers read it at each call, so they may be loaded first."""
        binding.add_symbol(self.symbol, ctypes.addressof(self.address))
        COMPILED.append(self)

    def load(self) -> None:
        """Load the machine code from numba's cache, or else compile it."""
        self.dispatcher = numba.njit(**self.options)(self._function)
        self.dispatcher._cache = _Cache(self._function)
        self._loaded = self.dispatcher.compile(self.signature)
        (result,) = self.dispatcher.overloads.values()
        self.address.value = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)


COMPILED: list[_Compiled] = []
"""The compiled functions of the modules that have been imported so far."""


class Kernel(_Compiled, Generic[Arguments, Result]):
    """Decorates a function that Python calls. It releases the GIL."""

    options = _OPTIONS

    def __init__(self, function: Callable[Arguments, Result]) -> None:
        super().__init__(function)

    @cached_property
    def _entry(self) -> Callable[..., Any]:
        load_imported()
        return self._loaded  # type: ignore[no-any-return]

    def __call__(self, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        """Call the kernel. Only the arrays' dimensions and item sizes are checked, not their types or contiguity."""
        result: Result = self._entry(*arguments, **keywords)
        return result

    def bind(self, *arguments: Any) -> Callable[..., Result]:
        """Fix the first arguments. Their types are checked once, here, since that costs more than a small call."""
        bound = partial(self._entry, *arguments)
        for argument, expected in zip(arguments, self.signature.args, strict=False):
            if self.dispatcher.typingctx.can_convert(found := numba.typeof(argument), expected) is None:
                raise TypeError(f"{self._function.__name__} takes {expected}, not {found}")
        return bound


def subroutine(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Decorate a large function that several kernels call, such as the forward pass.

    It is compiled once and linked by name, so a further caller adds nothing to the time that compiling takes.
    """
    compiled = _Compiled(function)
    signature = compiled.signature

    @lower_builtin(function, types.VarArg(types.Any))  # type: ignore[untyped-decorator]
    def lower(context: Any, builder: Any, given: Any, values: Any) -> Any:
        kind = context.call_conv.get_function_type(signature.return_type, signature.args)
        if compiled.symbol not in builder.module.globals:
            cgutils.add_global_variable(builder.module, kind.as_pointer(), compiled.symbol)
        callee = builder.load(builder.module.globals[compiled.symbol])
        values = list(map(partial(context.cast, builder), values, given.args, signature.args))
        return context.call_conv.call_function(builder, callee, signature.return_type, signature.args, values)[1]

    type_callable(function)(lambda context: wraps(function)(lambda *arguments: signature.return_type))
    return function


def _numba_type(hint: Any) -> Any:
    if get_origin(hint) is Annotated:
        return hint.__metadata__[0]
    if get_origin(hint) is tuple:
        return types.BaseTuple.from_types(list(map(_numba_type, get_args(hint))))
    fields = () if hint in _SCALARS else get_type_hints(hint, include_extras=True).values()
    return _SCALARS.get(hint) or types.BaseTuple.from_types(list(map(_numba_type, fields)), hint)
