"""Teaching Numba to take plain objects, in a way that it can cache and that costs nothing.

An object arrives as its attributes, by value. Those that compiled code assigns are held in cells
on the caller's stack, and are written back to the Python object when the kernel returns. However
many paths lead to an object, they all end at the same cells.
"""

import hashlib
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

import numba
from llvmlite import ir
from numba.core import cgutils, errors, imputils, types
from numba.core.typing import templates
from numba.extending import NativeValue, lower_builtin, models, reflect, register_model, unbox

from gdexp.jit.dispatchers import inner
from gdexp.jit.reach import function_of

Fields = tuple[tuple[str, Any, bool], ...]  # name, type, and whether it is assigned
Unshared = tuple[tuple[str, str], ...]  # the name and class of each that compiled code cannot take
_cells: WeakKeyDictionary[Any, dict[Any, list[Any]]] = (
    WeakKeyDictionary()
)  # for each kernel's wrapper


class Object(types.Type):
    """The Numba type of a plain object: its class, and the attributes that the code names."""

    def __init__(
        self, cls: type, fields: Fields, unshared: Unshared, allocates: bool, version: int
    ) -> None:
        self.cls, self.fields, self.unshared, self.allocates = cls, fields, unshared, allocates
        self.version = version
        parts = cls, fields, unshared, allocates, version
        super().__init__(f"{cls.__name__}#{hashlib.sha256(repr(parts).encode()).hexdigest()[:8]}")

    @property
    def key(self) -> Any:
        return self.cls, self.name

    def with_fields(self, fields: Fields) -> "Object":
        return Object(self.cls, fields, self.unshared, self.allocates, self.version)

    def find(self, wanted: str) -> tuple[int, Any, bool] | None:
        """A field's index, its type, and whether it is in a cell. Index 0 is the Python object."""
        places = enumerate(self.fields, 1)
        return next(((i, kind, cell) for i, (name, kind, cell) in places if name == wanted), None)


@register_model(Object)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    """The layout in memory. It counts no references, since the kernel only borrows attributes."""

    def __init__(self, manager: Any, kind: Object) -> None:
        parts = [(manager.lookup(field).get_value_type(), cell) for _, field, cell in kind.fields]
        members = (part.as_pointer() if cell else part for part, cell in parts)
        super().__init__(manager, kind, ir.LiteralStructType([cgutils.voidptr_t, *members]))


@unbox(Object)  # type: ignore[untyped-decorator]
def _unbox(kind: Object, thing: Any, c: Any) -> Any:
    builder, failed, owned = c.builder, cgutils.false_bit, []
    whole = builder.insert_value(c.context.get_constant_undef(kind), thing, 0)
    for place, (name, field, cell) in enumerate(kind.fields, 1):
        attribute = c.pyapi.object_getattr_string(thing, name)
        native = c.unbox(field, attribute)
        c.pyapi.decref(attribute)
        room = cgutils.alloca_once_value(builder, native.value)
        held = _first_cell(builder, thing, (kind.cls, name, field), room) if cell else native.value
        whole = builder.insert_value(whole, held, place)
        failed = builder.or_(failed, native.is_error)
        owned.append((field, native, room))

    def release() -> None:
        for field, native, room in owned:
            if native.cleanup:
                native.cleanup()
            if c.context.enable_nrt:
                c.context.nrt.decref(builder, field, builder.load(room))

    return NativeValue(whole, failed, release)


def _first_cell(builder: Any, thing: Any, attribute: Any, cell: Any) -> Any:
    """The cell that this call has already given to the object's attribute, or else the new one.

    Objects are compared when the kernel is called, so one kernel serves whichever are shared.
    """
    earlier = _cells.setdefault(builder, {}).setdefault(attribute, [])
    for other, its_cell in earlier:
        cell = builder.select(builder.icmp_unsigned("==", thing, other), its_cell, cell)
    earlier.append((thing, cell))
    return cell


@reflect(Object)  # type: ignore[untyped-decorator]
def _write_back(kind: Object, whole: Any, c: Any) -> None:
    for place, (name, field, cell) in enumerate(kind.fields, 1):
        held = c.builder.extract_value(whole, place)
        if cell:
            with c.pyapi.err_push():  # The kernel may have raised.
                content = c.builder.load(held)
                if c.context.enable_nrt:  # Boxing takes a reference, and the cell keeps its own.
                    c.context.nrt.incref(c.builder, field, content)
                value = c.box(field, content)
                _set_attribute(c, c.builder.extract_value(whole, 0), name, value)
                c.pyapi.decref(value)
        else:
            c.reflect(field, held)


def _set_attribute(c: Any, thing: Any, name: str, value: Any) -> None:
    """Call `object.__setattr__`, which a frozen dataclass does not refuse."""
    signature = ir.FunctionType(ir.IntType(32), [c.pyapi.pyobj] * 3)
    setter = cgutils.get_or_insert_function(c.builder.module, signature, "PyObject_GenericSetAttr")
    key = c.pyapi.string_from_string(c.context.insert_const_string(c.builder.module, name))
    c.builder.call(setter, [thing, key, value])
    c.pyapi.decref(key)


@templates.infer_getattr
class _Attributes(templates.AttributeTemplate):  # type: ignore[misc]
    key = Object

    def generic_resolve(self, kind: Object, name: str) -> Any:
        if found := kind.find(name):
            return found[1]
        if held := dict(kind.unshared).get(name):
            raise errors.TypingError(f"compiled code cannot share the {held} in {name}")
        if not function_of(kind.cls, name):
            return None
        if isinstance(getattr(kind.cls, name), property):
            return _signature(self.context, name, (kind,), {}).return_type
        return types.BoundFunction(_method(name), kind)


def _signature(context: Any, name: str, kinds: tuple[Any, ...], keywords: Any) -> Any:
    return context.resolve_function_type(_callee(kinds[0], name), kinds, keywords)


def _callee(kind: Object, name: str) -> Any:
    function = function_of(kind.cls, name)
    assert function
    return types.Dispatcher(inner(function, kind.allocates))


def _stays_in_python(kind: Object, name: str) -> bool:
    return hasattr(function_of(kind.cls, name), "in_python")


@cache
def _method(name: str) -> type:
    """How to type and how to call every method of this name."""

    class Method(templates.AbstractTemplate):  # type: ignore[misc]
        key = Object, name

        def generic(self, kinds: tuple[Any, ...], keywords: Any) -> Any:
            if _stays_in_python(self.this, name):
                returns_float = getattr(self.this.cls, name).__annotations__["return"] is float
                result = types.float64 if returns_float else types.none
                return templates.signature(result, *[types.float64] * len(kinds), recvr=self.this)
            return _signature(self.context, name, (self.this, *kinds), keywords).as_method()

    @lower_builtin(Method.key, Object, numba.types.VarArg(types.Any))  # type: ignore[untyped-decorator]
    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if _stays_in_python(signature.args[0], name):
            return _call_python(context, builder, name, signature, values)
        return _call(context, builder, name, signature, values)

    return Method


def _call(context: Any, builder: Any, name: str, signature: Any, values: Any) -> Any:
    function = context.get_function(_callee(signature.args[0], name), signature)
    return function(builder, values)


def _call_python(context: Any, builder: Any, name: str, signature: Any, values: Any) -> Any:
    python = context.get_python_api(builder)
    lock = python.gil_ensure()
    arguments = [python.float_from_double(value) for value in values[1:]]
    result = python.call_method(builder.extract_value(values[0], 0), name, arguments)
    answer = cgutils.alloca_once_value(builder, context.get_constant_null(signature.return_type))
    if signature.return_type == types.float64:
        with builder.if_then(cgutils.is_not_null(builder, result)):
            builder.store(python.float_as_double(result), answer)
    for reference in (result, *arguments):
        python.decref(reference)
    python.gil_release(lock)
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
        context.call_conv.return_exc(builder)
    return builder.load(answer)


@imputils.lower_getattr_generic(Object)  # type: ignore[untyped-decorator]
def _get(context: Any, builder: Any, kind: Object, whole: Any, name: str) -> Any:
    if not (found := kind.find(name)):
        signature = _signature(context.typing_context, name, (kind,), {})
        return _call(context, builder, name, signature, [whole])
    place, field, cell = found
    held = builder.extract_value(whole, place)
    return imputils.impl_ret_borrowed(context, builder, field, builder.load(held) if cell else held)


@imputils.lower_setattr_generic(Object)  # type: ignore[untyped-decorator]
def _set(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    place, field, _ = signature.args[0].find(name)
    cell = builder.extract_value(values[0], place)
    if context.enable_nrt:
        context.nrt.incref(builder, field, values[1])
        context.nrt.decref(builder, field, builder.load(cell))
    builder.store(values[1], cell)
