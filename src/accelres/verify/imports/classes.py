"""Model classes and instances, to find the function that a constructor, a method or `super()` leads to.

Only functions are looked up. Any other attribute may change at run time, so it is unknown.
"""

import ast
from functools import cached_property

from accelres.verify.imports.parameters import Parameters
from accelres.verify.imports.values import ABSENT, UNKNOWN, Class, External, Function, Opaque, Value

# These bases and metaclasses leave a class's methods as they are written.
_INERT_BASES = {"abc.ABC", "builtins.object", "typing.Generic"}
_INERT_METACLASSES = {"abc.ABCMeta", "builtins.type"}


class Instance(Opaque):
    def __init__(self, of: Class) -> None:
        self.of = of


class Super(Opaque):
    """The result of `super()`, which skips the receiver's own attributes and the classes up to `after`."""

    def __init__(self, after: Class | None, receiver: Value) -> None:
        self.after = after
        self.receiver = receiver


class Descriptor(Opaque):
    """A static method or a class method."""

    def __init__(self, function: Value, *, takes_class: bool) -> None:
        self.function = function
        self.takes_class = takes_class


class BoundMethod(Opaque):
    def __init__(self, name: str, function: Function, leading: list[Value], holder: Class) -> None:
        self.name = name
        self.function = function
        self.leading = leading
        """The `self` or `cls` that Python passes first, if any."""
        self.holder = holder


class GeneratedInit(Opaque):
    """The constructor that `dataclass` writes."""

    def __init__(self, holder: Class) -> None:
        self.holder = holder

    @cached_property
    def parameters(self) -> Parameters:
        """The fields as parameters. Their order and their defaults are not checked."""
        names = {name for each in _order(self.holder)[0] for name in each.annotated}
        return Parameters(keyword_only=tuple(names), more_positional="fields")


def define(node: ast.ClassDef, bases: list[Value], metaclass: Value) -> Class:
    made = Class(node.name, bases)
    made.bases = [base for base in bases if not _is_among(base, _INERT_BASES)]
    made.annotated = (
        tuple(
            each.target.id
            for each in ast.walk(node)
            if isinstance(each, ast.AnnAssign) and isinstance(each.target, ast.Name)
        )
        if node.decorator_list
        else ()
    )
    made.is_plain = (metaclass is None or _is_among(metaclass, _INERT_METACLASSES)) and all(
        isinstance(base, Class) and base.is_plain and "__init_subclass__" not in base.names for base in made.bases
    )
    return made


def member(holder: Class | Instance | Super, name: str) -> Value:
    """Look up a method. Return a `BoundMethod`, a `GeneratedInit`, `ABSENT` if no class has it, or `UNKNOWN`."""
    receiver = holder.receiver if isinstance(holder, Super) else holder
    start = receiver.of if isinstance(receiver, Instance) else receiver
    if not isinstance(start, Class):
        return UNKNOWN
    order, is_whole = _order(start)
    if isinstance(holder, Instance) and any(_may_hide(each, name) for each in order):
        return UNKNOWN
    if isinstance(holder, Super) and holder.after:
        if holder.after not in order:
            return UNKNOWN
        order = order[order.index(holder.after) + 1 :]
    for each in order:
        if name in each.names:
            return _bind(name, receiver, start, each)
        if not each.is_plain:
            return UNKNOWN
    return ABSENT if is_whole else UNKNOWN


def has_new(made: Class) -> bool:
    """Tell whether the class has `__new__`, with which a call may return another class's object."""
    return any("__new__" in each.names for each in _order(made)[0])


def _bind(name: str, receiver: Value, start: Class, holder: Class) -> Value:
    value = holder.names[name]
    leading: list[Value] = [receiver] if isinstance(receiver, Instance) else []
    if isinstance(value, Descriptor):
        value, leading = value.function, [start] if value.takes_class else []
    if isinstance(value, Function):
        return BoundMethod(name, value, leading, holder)
    return value if isinstance(value, GeneratedInit) and leading else UNKNOWN


def _may_hide(holder: Class, name: str) -> bool:
    """Tell whether the class's code may give its instances an attribute that hides the method."""
    outline = holder.module.outline if holder.module else None
    return "__getattribute__" in holder.names or (outline is not None and name in outline.instance_names)


def _is_among(value: Value, names: set[str]) -> bool:
    return isinstance(value, External) and value.dotted in names


def _order(made: Class) -> tuple[list[Class], bool]:
    """Return the method resolution order as far as it is certain, and whether that is all of it."""
    if not made.bases:
        return [made], True
    orders = [_order(base) if isinstance(base, Class) else ([], False) for base in made.bases]
    first, is_whole = orders[0]
    if len(orders) == 1:
        return [made, *first], is_whole
    if not all(is_whole for _, is_whole in orders):
        # An unknown base may derive from any known one, and would then come before it.
        return [made, *first[:1]], False
    waiting, merged = [*(order for order, _ in orders), made.bases], [made]
    while waiting := [order for order in waiting if order]:
        head = next((order[0] for order in waiting if not any(order[0] in other[1:] for other in waiting)), None)
        if head is None:
            return [made], False
        merged.append(head)
        waiting = [[each for each in order if each is not head] for order in waiting]
    return merged, True
