"""What a battery keeps between runs, as versioned JSON: failing cases, and a baseline."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from karush.comparisons.battery.instances import Case, Source
from karush.comparisons.battery.parts import NotData, decoded, encoded
from karush.comparisons.battery.report import Group, Report
from karush.comparisons.storage import replacing
from karush.problems.errors import InputError
from karush.problems.result import plain

VERSION = 1
_Found = TypeVar("_Found")
# Below these, a change is noise.
_ACCURACY, _ITERATIONS, _TIME = (100.0, 1e-11), (1.25, 5), (3.0, 2e-3)


def _read(path: Path, kind: str, family: str, parse: Callable[[dict[str, Any]], _Found]) -> _Found:
    try:
        data = json.loads(path.read_text("utf-8-sig"))
        if data["format"] != f"karush {kind}":
            raise ValueError(f"its format is {data['format']!r}")
        if data["version"] > VERSION:
            raise InputError(
                f"it has version {data['version']}, which is newer than this karush reads: upgrade karush"
            )
        if data["family"] != family:
            raise InputError(f"it is for {data['family']}, not {family}: use another file")
        return parse(data)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (OSError, ValueError, TypeError, KeyError, RecursionError) as error:
        raise InputError(
            f"{path} is damaged, or is no karush {kind} file ({error!r}): restore or delete it"
        ) from None


def _write(path: Path, kind: str, family: str, **content: Any) -> None:
    data = {"format": f"karush {kind}", "version": VERSION, "family": family, **content}
    with replacing(path, make_folder=True) as file:
        file.write(json.dumps(data, allow_nan=False).encode() + b"\n")


def _key(source: Source) -> str:
    return source.family.name if source.family and not source.is_costly else source.name


def saved_cases(path: Path, source: Source) -> list[Case]:
    def case(entry: dict[str, Any]) -> Case:
        group, seed = str(entry["group"]), int(entry["seed"])
        if "problem" not in entry:  # it holds functions, so it is generated again
            again = Source.of(source.origin, entry["features"]).case(group, seed)
            if again is None:
                raise InputError(f"its case {group} {seed} no longer fits the constraints")
            return again
        assert source.family is not None
        problem = decoded(entry["problem"], source.family.problem)
        if not isinstance(problem, source.family.problem):
            raise TypeError("a case is not a problem")
        if source.is_costly:
            problem = type(source.origin)(problem, source.origin.added)
        return Case(problem, group, seed, bool(entry["single"]))

    return (
        _read(path, "failures", _key(source), lambda data: list(map(case, data["cases"])))
        if path.exists()
        else []
    )


def save_cases(path: Path, source: Source, cases: Iterable[Case]) -> None:
    """Add to the file. Cases stay after they are fixed, to catch the bug's return."""
    entries = _read(path, "failures", _key(source), lambda data: list(data["cases"])) if path.exists() else []
    known = len(entries)
    for case in cases:
        entry: dict[str, Any] = {"group": case.group, "seed": case.seed}
        try:
            entry |= {
                "single": case.single,
                "problem": plain(encoded(getattr(case.problem, "base", case.problem))),
            }
        except NotData:
            entry["features"] = sorted(source.features)
        if not any(old.get("problem", old) == entry.get("problem", entry) for old in entries):
            entries.append(entry)
    if len(entries) > known:
        _write(path, "failures", _key(source), cases=entries)


def settings_of(source: Source, seed: int, count: int) -> dict[str, Any]:
    return {"features": sorted(source.features), "seed": seed, "instances": count}


def save_baseline(path: Path, source: Source, settings: dict[str, Any], report: Report) -> None:
    _write(
        path,
        "baseline",
        _key(source),
        settings=settings,
        groups=plain([vars(group) for group in report.groups]),
    )


def saved_baseline(path: Path, source: Source, settings: dict[str, Any] | None) -> dict[str, Group]:
    def parse(data: dict[str, Any]) -> dict[str, Group]:
        if settings is not None and data["settings"] != settings:
            raise InputError(
                f"it was made with {data['settings']}, not {settings}: use those, or update the baseline"
            )
        return {
            g["name"]: Group(
                g["name"],
                int(g["tried"]),
                int(g["failed"]),
                float(g["error"]),
                g["iterations"] and int(g["iterations"]),
                float(g["seconds"]),
            )
            for g in data["groups"]
        }

    return _read(path, "baseline", _key(source), parse)


def regressions(before: dict[str, Group], groups: Iterable[Group]) -> list[str]:
    found = []
    for now in groups:
        if (old := before.get(now.name)) is None or now.failed or old.failed:
            continue
        measures = [
            ("accuracy: the worst error", old.error, now.error, _ACCURACY),
            ("iterations: their number", old.iterations, now.iterations, _ITERATIONS),
            ("time: the median in seconds", old.seconds, now.seconds, _TIME),
        ]
        for name, was, new, (factor, floor) in measures:
            if was is not None and new is not None and new > factor * was + floor:
                found.append(f"{now.name}, {name} rose from {was:.3g} to {new:.3g}")
    return found
