"""Packages that only an extra installs."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from fewlabel.errors import InputError


def is_installed(package: str) -> bool:
    return find_spec(package) is not None


def require(package: str, extra: str, needed_by: str) -> None:
    """Refuse if the package is missing, without the time that importing it takes."""
    if not is_installed(package):
        raise InputError(
            f'{needed_by} needs {package}. Install it with `pip install ".[{extra}]"` in fewlabel\'s folder.'
        )


def import_extra(package: str, extra: str, needed_by: str) -> Any:
    require(package, extra, needed_by)
    return import_module(package)
