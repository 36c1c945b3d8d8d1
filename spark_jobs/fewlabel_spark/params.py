"""Spark Params from the options' own declarations."""

from collections.abc import Iterable
from typing import Any, Self

from pyspark.ml.param import Param, Params

from fewlabel.errors import InputError, suggestion
from fewlabel.options import Declaration


def camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.capitalize() for word in rest)


class DeclaredParams(Params):
    """Params that are set by keyword, each with Spark's usual getter and setter."""

    _declared: dict[str, Declaration]

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self._setDefault(**{name: _as_param(declaration.default) for name, declaration in self._declared.items()})
        self.setParams(**params)

    @classmethod
    def declare(cls, declarations: Iterable[Declaration]) -> None:
        declared = {camel_case(declaration.name): declaration for declaration in declarations}
        cls._declared = getattr(cls, "_declared", {}) | declared
        for name, declaration in declared.items():

            def convert(value: Any, declaration: Declaration = declaration) -> Any:
                return _as_param(declaration.checked(value))

            setattr(cls, name, Param(Params._dummy(), name, declaration.help, convert))
            title = name[0].upper() + name[1:]
            setattr(cls, f"get{title}", lambda self, name=name: self.getOrDefault(name))
            setattr(cls, f"set{title}", lambda self, value, name=name: self.setParams(**{name: value}))

    def setParams(self, **params: Any) -> Self:
        for name in params.keys() - self._declared.keys():
            raise InputError(f"{type(self).__name__} has no parameter {name!r}. {suggestion(name, self._declared)}")
        self._set(**params)
        return self

    def option_values(self) -> dict[str, Any]:
        """By the options' own names."""
        return {declaration.name: self.getOrDefault(name) for name, declaration in self._declared.items()}


def _as_param(value: Any) -> Any:
    """Params are saved as JSON, which has lists and no tuples."""
    return list(value) if isinstance(value, tuple) else value
