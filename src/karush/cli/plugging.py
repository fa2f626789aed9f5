"""Find the user's function that the command line names."""

from __future__ import annotations

import contextlib
import sys
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import Any

from karush.problems.errors import InputError


def imported(spec: str) -> Any:
    """ "module:function" is looked for in the working folder first; "folder/file.py:function" in that folder."""
    place, _, name = spec.rpartition(":")
    if not (place and name):
        raise InputError(f"{spec!r} must be module:function or file.py:function")
    is_file = place.lower().endswith(".py")
    if is_file and not Path(place).is_file():
        raise InputError(f"{place}: there is no such file")
    sys.path.insert(0, str(Path(place).resolve().parent if is_file else Path.cwd()))
    try:
        with contextlib.redirect_stdout(sys.stderr):  # what it prints must not spoil --json
            module = import_module(Path(place).stem if is_file else place)
    except Exception as error:
        raise InputError(f"{place} cannot be imported: {type(error).__name__}: {error}") from None
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        raise InputError(f"{place} has no function {name!r}") from None
