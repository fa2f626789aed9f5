"""One statement from the notes, with the check that tries it."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from karush.comparisons.derivations.finding import Finding


class Claim(NamedTuple):
    text: str
    check: Callable[[int], Finding]  # of a seed
    holds: bool = True  # False for a statement that must be refuted
