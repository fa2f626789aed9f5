"""The command line. Each family's options come from its record, and heavy imports wait until needed."""

import json
import sys

import typer

from karush.cli.commands import app
from karush.problems.errors import InputError


def main() -> None:
    try:
        sys.exit(app(prog_name="karush", standalone_mode=False))
    except (InputError, MemoryError, typer.TyperException) as error:
        message = error.format_message() if isinstance(error, typer.TyperException) else str(error)
        if isinstance(error, MemoryError):
            message = f"this problem does not fit in memory. {message}"
        if "--json" in sys.argv:
            print(json.dumps({"ok": False, "error": message}))
        if message:  # it may quote a file, whose control characters must not reach the terminal
            print(
                "error:", "".join(c if c.isprintable() else repr(c)[1:-1] for c in message), file=sys.stderr
            )
        sys.exit(2)
