"""What every result shares: `.ok`, a printed form for terminals and notebooks, JSON and a data frame."""

from __future__ import annotations

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np

_GOOD = {"certified", "optimal", "ok", "passed"}
_BAD = {"refuted", "failed", "crashed"}
_DOUBTFUL = {"inconclusive", "inaccurate", "stalled"}
_VERDICT_COLUMNS = {"verdict", "status", "result"}
_INKS = {"green": "#17753a", "red": "#c0262d", "yellow": "#946200", "": "inherit"}
_SHOWN_ROWS = 60


@dataclass(frozen=True)
class Grid:
    """A table of plain values. `formats` maps a column to the format of its floats."""

    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]
    formats: Mapping[str, str] | None = None
    longest: int = _SHOWN_ROWS  # rows that are printed

    def cells(self) -> list[list[str]]:
        formats = [(self.formats or {}).get(column, ".6g") for column in self.columns]
        shown = [list(map(_cell, row, formats)) for row in self.rows[: self.longest]]
        if hidden := len(self.rows) - len(shown):
            shown.append([f"… {hidden} more"] + [""] * (len(self.columns) - 1))
        return shown

    def lines(self, width: int) -> Iterator[list[tuple[str, str]]]:
        """Aligned (text, style) pairs. Columns that do not fit go below, beside the first one again."""
        table = [
            [_printable(cell).replace("\n", " ") for cell in row] for row in [self.columns, *self.cells()]
        ]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        gap = 2 if sum(widths) + 2 * len(widths) <= width else 1
        panels = [[0]]
        for k in range(1, len(widths)):
            if len(panels[-1]) > 1 and sum(widths[j] + gap for j in panels[-1]) + widths[k] > width:
                panels.append([0])
            panels[-1].append(k)
        pads = [str.rjust if self._is_numeric(k) else str.ljust for k in range(len(widths))]
        for panel in panels:
            yield []
            for number, row in enumerate(table):
                styles = [_colour(self.columns[k], row[k]) if number else "bold" for k in panel]
                yield [
                    (" " * gap * (k > 0) + pads[k](row[k], widths[k]), style)
                    for k, style in zip(panel, styles, strict=True)
                ]

    def to_html(self) -> str:
        sides = [f"text-align:{'right' if self._is_numeric(k) else 'left'}" for k in range(len(self.columns))]
        lines = [
            "".join(
                f'<th style="{side}">{escape(name)}</th>'
                for name, side in zip(self.columns, sides, strict=True)
            )
        ]
        for row in self.cells():
            inks = (_INKS[_colour(column, cell)] for column, cell in zip(self.columns, row, strict=True))
            cells = zip(row, sides, inks, strict=True)
            lines.append(
                "".join(f'<td style="{side};color:{ink}">{escape(cell)}</td>' for cell, side, ink in cells)
            )
        return f'<div class="table"><table>{"".join(f"<tr>{line}</tr>" for line in lines)}</table></div>'

    def _is_numeric(self, column: int) -> bool:
        return any(isinstance(row[column], int | float | np.number) for row in self.rows[: self.longest])


@dataclass(frozen=True)
class View:
    """A result as people read it: the verdict first, then the evidence."""

    headline: str
    grids: Sequence[Grid] = ()
    notes: Sequence[str] = ()


class Result(ABC):
    """Subclasses that are dataclasses pass `repr=False`, to keep the printed form."""

    @property
    @abstractmethod
    def ok(self) -> bool: ...

    @abstractmethod
    def view(self) -> View: ...

    @abstractmethod
    def fields(self) -> dict[str, Any]:
        """What `to_dict` reports beside `ok`. Arrays and other results may be nested in it."""

    def __bool__(self) -> bool:
        return self.ok  # so that `assert result` cannot pass a failure

    def to_dict(self) -> dict[str, Any]:
        return plain({"ok": self.ok, **self.fields()})

    def to_json(self, indent: int | None = None) -> str:
        return json.dumps(self.to_dict(), indent=indent, allow_nan=False)

    def to_frame(self) -> Any:
        """The main table, as a pandas data frame. An untitled column of names is its index."""
        import pandas

        grid = next(iter(self.view().grids), Grid([], []))
        frame = pandas.DataFrame(list(grid.rows), columns=list(grid.columns))
        return frame.set_index("").rename_axis(None) if "" in grid.columns else frame

    def __rich_console__(self, console: Any, options: Any) -> Iterator[Any]:
        from rich.text import Text  # Text, never markup: column names come from users' files

        view = self.view()
        yield Text(_printable(view.headline), style="bold green" if self.ok else "bold red")
        for grid in view.grids:
            for line in grid.lines(options.max_width):
                text = Text.assemble(*line, no_wrap=True, overflow="ignore")
                text.rstrip()
                yield text
        if view.notes:
            yield Text(_printable("\n".join(["", *view.notes])))

    def __repr__(self) -> str:
        from rich.console import Console

        console = Console(width=10_000, color_system=None, force_jupyter=False)
        with console.capture() as capture:
            console.print(self)
        return "\n".join(line.rstrip() for line in capture.get().splitlines())

    def sections(self) -> Mapping[str, Result]:
        """The results that this one sums up, by title."""
        return {}

    def to_html(self, heading: str = "b") -> str:
        """A fragment, with all text escaped."""
        view = self.view()
        verdict, *rest = view.headline.splitlines()
        html = [
            f'<{heading} style="color:{_INKS["green" if self.ok else "red"]}">{escape(verdict)}</{heading}>'
        ]
        html += [f"<p>{escape(line)}</p>" for line in rest] + [grid.to_html() for grid in view.grids]
        for note in view.notes:
            font = ";font-family:monospace" * ("\n" in note)
            html.append(f'<p style="white-space:pre-wrap{font}">{escape(note)}</p>')
        return "\n".join(html)

    def _repr_html_(self) -> str:
        return self.to_html()


def plain(value: Any) -> Any:
    """Strict JSON data: NaN and the infinities, which JSON lacks, become null."""
    if isinstance(value, Result):
        return value.to_dict()
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _cell(value: Any, float_format: str) -> str:
    if value is None:
        return "–"
    if isinstance(value, float | np.floating):
        return "0" if value == 0 else format(value, float_format)
    return str(value)


def _colour(column: str, cell: str) -> str:
    if column not in _VERDICT_COLUMNS:
        return ""
    return "green" if cell in _GOOD else "red" if cell in _BAD else "yellow" if cell in _DOUBTFUL else ""


def _printable(text: str) -> str:
    """Without control characters, through which a name could drive the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)
