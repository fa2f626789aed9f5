"""Work on long vectors a block at a time, so that no temporary is as long as they are."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from karush.problems import threads

_BLOCK = 1 << 15  # rows whose temporaries stay in the cache
_Part = TypeVar("_Part")


def blocks(length: int, least: int = 0) -> list[slice]:
    return threads.blocks(slice(0, length), max(_BLOCK, least))


def in_blocks(work: Callable[[slice], _Part], length: int, passes: int, least: int = 0) -> list[_Part]:
    """`work` on each block, side by side if so many `passes` over the rows are worth it."""
    parts = blocks(length, least)
    shares = threads.in_slices(lambda share: list(map(work, parts[share])), len(parts), passes * length)
    return [part for share in shares for part in share]
