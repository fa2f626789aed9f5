"""Show progress while work runs, and then the result: on the terminal, as JSON, as a page and as a picture."""

import os
import queue
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import typer

from karush.problems.errors import InputError

if TYPE_CHECKING:
    from karush.problems.result import Result

_Done = TypeVar("_Done")
_INTERRUPTED = 130


@dataclass(frozen=True)
class Outputs:
    """Made before the work starts, so that a bad path costs none of it."""

    json: bool
    html: Path | None = None
    plot: Path | None = None

    def __post_init__(self) -> None:
        if self.html is not None and self.html.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"{self.html}: a page is written as .html")
        if self.plot is not None:
            from karush.plot import require_picture_path

            require_picture_path(self.plot)
        for path in filter(None, (self.html, self.plot)):
            if not path.parent.is_dir():
                raise InputError(f"{path}: cannot be written: there is no folder {path.parent}")

    @property
    def draws(self) -> bool:
        return bool(self.html or self.plot)

    def finish(self, result: "Result", shown: Iterable[Any] = ()) -> NoReturn:
        """`shown` replaces the result on the terminal."""
        if not self.json:
            from rich.console import Console

            console = Console(highlight=False, width=None if sys.stdout.isatty() else 200)
            for part in shown or [result]:
                console.print(part, crop=False, markup=False)
        if self.html is not None:
            from karush.page import write_html

            write_html(result, self.html, command=["karush", *sys.argv[1:]])
        if self.plot is not None:
            from karush.plot import save

            save(result, self.plot)
        if self.json:
            print(result.to_json())
        raise typer.Exit(0 if result.ok else 1)


def tracked(description: str) -> Callable[[Sequence[Any]], Iterable[Any]]:
    from rich.console import Console
    from rich.progress import track

    _announce_compiling()
    console = Console(stderr=True)
    return lambda work: track(
        work, description, console=console, transient=True, disable=not console.is_terminal
    )


def watched(description: str, work: Callable[[], _Done]) -> _Done:
    """Work on another thread, so that Ctrl-C is heard even while compiled code runs. It must write no file."""
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

    _announce_compiling()
    outcomes: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def run() -> None:
        try:
            outcomes.put((work(),))
        except BaseException as error:
            outcomes.put(error)

    console = Console(stderr=True)
    columns = (SpinnerColumn(), "{task.description}", TimeElapsedColumn())
    try:
        with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
            progress.add_task(description)
            threading.Thread(target=run, daemon=True).start()
            outcome = outcomes.get()
    except KeyboardInterrupt:
        os._exit(_INTERRUPTED)  # an orderly exit would wait for the libraries' own threads
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome[0]


@cache
def _announce_compiling() -> None:
    from numba.core import event

    class Announcer(event.Listener):
        has_spoken = False

        def on_start(self, _: Any) -> None:
            if not self.has_spoken:
                print("Compiling the solvers. Later runs reuse them.", file=sys.stderr)
            self.has_spoken = True

        def on_end(self, _: Any) -> None:
            pass

    event.register("numba:compile", Announcer())
