"""Check whether the arguments of a call fit a function's parameters."""

from __future__ import annotations

import ast
from collections.abc import Collection
from typing import Any, Literal, NamedTuple


class Arguments(NamedTuple):
    positional: list[Any]
    keywords: dict[str, Any]
    is_complete: bool = True
    """This is False if `*` or `**` passes further arguments that are not known."""

    def after(self, leading: list[Any]) -> Arguments:
        return self._replace(positional=[*leading, *self.positional])

    def values(self) -> list[Any]:
        return [*self.positional, *self.keywords.values()]


class Misfit(NamedTuple):
    kind: Literal["keyword", "argument", "arity"]
    """A keyword that is not taken, a required argument that is not given, or too many positional arguments."""
    name: str = ""


class Parameters(NamedTuple):
    positional: tuple[str, ...] = ()
    positional_only: int = 0
    keyword_only: tuple[str, ...] = ()
    required: tuple[str, ...] = ()
    more_positional: str | None = None
    more_keywords: str | None = None

    @classmethod
    def of(cls, node: ast.arguments) -> Parameters:
        positional = tuple(each.arg for each in (*node.posonlyargs, *node.args))
        keyword_only = tuple(each.arg for each in node.kwonlyargs)
        optional = defaults_of(node)
        return cls(
            positional=positional,
            positional_only=len(node.posonlyargs),
            keyword_only=keyword_only,
            required=tuple(name for name in (*positional, *keyword_only) if name not in optional),
            more_positional=node.vararg.arg if node.vararg else None,
            more_keywords=node.kwarg.arg if node.kwarg else None,
        )

    @property
    def keywords(self) -> Collection[str]:
        return (*self.positional[self.positional_only :], *self.keyword_only)

    def misfit(self, arguments: Arguments) -> Misfit | None:
        """Return the reason why Python is sure to refuse the call, if there is one."""
        keywords, count = self.keywords, len(arguments.positional)
        refused = [name for name in arguments.keywords if name not in keywords]
        if refused and not self.more_keywords:
            return Misfit("keyword", refused[0])
        if count > len(self.positional) and not self.more_positional:
            return Misfit("arity")
        given = (*self.positional[:count], *arguments.keywords)
        lacking = [name for name in self.required if name not in given]
        return Misfit("argument", lacking[0]) if lacking and arguments.is_complete else None


def defaults_of(node: ast.arguments) -> dict[str, ast.expr]:
    positional = [*node.posonlyargs, *node.args]
    pairs = [
        *zip(positional[len(positional) - len(node.defaults) :], node.defaults, strict=True),
        *zip(node.kwonlyargs, node.kw_defaults, strict=True),
    ]
    return {each.arg: default for each, default in pairs if default}
