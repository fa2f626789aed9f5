"""One self-contained HTML page for any result: the verdict, the evidence, the pictures, and how to repeat it."""

from __future__ import annotations

import base64
import io
import platform
import shlex
from collections.abc import Sequence
from html import escape
from importlib.metadata import version
from os import PathLike
from pathlib import Path

from karush.comparisons.storage import replacing
from karush.plot import figures
from karush.problems.result import Result

_LIBRARIES = ("karush", "cvxpy", "clarabel", "osqp", "numpy", "scipy", "numba")
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c1e21; background: #fff;
  max-width: 68rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.35rem; margin: 0; padding: .7rem 1rem; border-left: .4rem solid; background: #f5f6f7;
  overflow-wrap: anywhere }
h2 { font-size: 1.05rem; margin-top: 2rem }
.table { overflow-x: auto; margin: 1rem 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .6rem; border-bottom: 1px solid #e3e5e8 }
p { overflow-wrap: anywhere; margin: .5rem 0 }
details { margin: .4rem 0 } summary { cursor: pointer }
img { max-width: 100%; height: auto; margin: .5rem 0 }
footer { margin-top: 2rem; padding-top: .5rem; border-top: 1px solid #e3e5e8; color: #555; font-size: .9rem }
"""


def write_html(result: Result, path: str | PathLike[str], *, command: Sequence[str] = ()) -> None:
    """`command` is the command line that gave the result, if one did."""
    title = escape(result.view().headline.splitlines()[0])
    details = [
        f"<details><summary>{escape(name)}</summary>{part.to_html()}</details>"
        for name, part in result.sections().items()
    ]
    versions = ", ".join(
        [*(f"{name} {version(name)}" for name in _LIBRARIES), f"Python {platform.python_version()}"]
    )
    settings = ", ".join(
        f"{name} {getattr(result, name)}" for name in ("seed", "tol") if hasattr(result, name)
    )
    repeat = [f"<code>{escape(shlex.join(command))}</code>" * bool(command), settings, versions]
    page = f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title><style>{_STYLE}</style></head>
<body>{result.to_html(heading="h1")}
{"".join(_pictures(result))}
{"<h2>Each problem</h2>" * bool(details)}{"".join(details)}
<footer><h2>To repeat it</h2>{"".join(f"<p>{line}</p>" for line in repeat if line)}</footer></body></html>
"""
    with replacing(Path(path)) as file:
        file.write(page.encode("utf-8", "replace"))


def _pictures(result: Result) -> list[str]:
    images = []
    for figure in figures(result):
        figure.savefig(png := io.BytesIO(), format="png", dpi=150)
        caption = (
            "; ".join(filter(None, (axis.get_title() for axis in figure.axes))) or "A picture of the result"
        )
        source = base64.b64encode(png.getvalue()).decode()
        width = round(90 * figure.get_figwidth())
        images.append(f'<img alt="{escape(caption)}" width="{width}" src="data:image/png;base64,{source}">')
    return images
