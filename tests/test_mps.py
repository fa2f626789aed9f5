import csv
import gzip
import json

import numpy as np
import pytest

import karush as kr

# Maximise 10 + 3a + 2b - c - a² - ab - b² with 2 ≤ a + b ≤ 3, -1 ≤ a - b ≤ 0, c = 1.5 and b free.
MODEL = """NAME sample
OBJSENSE
    MAX
ROWS
 N gain
 G total
 E spread
COLUMNS
    a gain 3 total 1
    a spread 1
    b gain 2 total 1
    b spread -1
    c gain -1
RHS
    rhs gain -10 total 2
RANGES
    rng total 1 spread -1
BOUNDS
 UP bnd a 4
 FR bnd b
 FX bnd c 1.5
QUADOBJ
    a a -2
    a b -1
    b b -2
ENDATA
"""
FORMS = {
    "plain.qps": MODEL.encode(),
    "CAPITALS.QPS": MODEL.upper().encode(),
    "small.mps": MODEL.lower().encode(),
    "zipped.MPS.GZ": gzip.compress(MODEL.encode()),
    "windows.mps": ("\ufeff* a comment\n" + MODEL).replace("\n", "\r\n").encode(),
    "one_line.mps": MODEL.replace("OBJSENSE\n    MAX", "OBJSENSE MAXIMIZE").encode(),
    "full.qps": MODEL.replace("QUADOBJ", "QMATRIX").replace("    b b", "    b a -1\n    b b").encode(),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_maximum(name, tmp_path, karush):
    (tmp_path / name).write_bytes(FORMS[name])
    problem = kr.read(tmp_path / name)
    assert (problem.l.tolist(), problem.u.tolist()) == ([2, -1, 0, 1.5], [3, 0, 4, 1.5])
    np.testing.assert_allclose(kr.solve(problem)["x"], [1, 1, 1.5])
    status, out, _ = karush("check", tmp_path / name, "--json")
    assert (status, json.loads(out)["objective"]) == (0, pytest.approx(10.5))


def test_fixed_format_allows_spaces_in_names(tmp_path):
    lines = ["NAME", "ROWS", " N  COST", " G  MY ROW", "COLUMNS"]
    lines += [
        f"    {'MY X':10}{'COST':10}{2.0:12}   {'MY ROW':10}{1.0:12}",
        "RHS",
        f"    {'RHS':10}{'MY ROW':10}{3.0:12}",
    ]
    (tmp_path / "fixed.mps").write_text("\n".join([*lines, "ENDATA", ""]))
    assert kr.solve(kr.read(tmp_path / "fixed.mps")).objective == pytest.approx(6)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (" UP bnd a 4", " BV bnd a", "integer"),
        ("    c gain -1", "    m 'MARKER' 'INTORG'\n    c gain -1\n    m 'MARKER' 'INTEND'", "integer"),
        ("a a -2", "a a 2", "not convex"),
        ("ENDATA\n", "", "ENDATA"),
        ("b spread", "b spreed", "spreed"),
        ("gain 3", "gain 3x", "3x"),
        ("total 2", "total two", "damaged"),
        ("bnd a 4", "bnd a four", "damaged"),
        ("bnd a 4", "bnd z 4", "z"),
        ("a b -1", "a z -1", "z|convex"),
        ("a spread 1", "a spread 1e-14", "exactly"),
        ("ENDATA", "QCMATRIX total\n    a a 1\nENDATA", "damaged"),
        (MODEL, "a,b\n1,2\n", "not an MPS"),
    ],
)
def test_faults_are_refused(old, new, message, tmp_path):
    (tmp_path / "bad.mps").write_text(MODEL.replace(old, new))
    with pytest.raises(ValueError, match=message):
        kr.read(tmp_path / "bad.mps")


def test_a_cut_off_archive_is_refused(tmp_path, karush):
    (tmp_path / "cut.mps.gz").write_bytes(gzip.compress(MODEL.encode())[:50])
    status, _, err = karush("check", tmp_path / "cut.mps.gz")
    assert status == 2
    assert "cannot be read" in err


@pytest.mark.parametrize(("folder", "files"), [("netlib", "feasible/*"), ("maros_meszaros", "qps/*")])
def test_published_optima(public_data, folder, files):
    table = csv.DictReader((public_data / folder / "optima.csv").read_text().splitlines())
    optima = {row["name"]: float(row["optimum"]) + 7.113 * (row["name"] == "e226") for row in table}
    for path in (public_data / folder).glob(files):
        solution = kr.solve(kr.read(path))
        assert (solution.status, solution.objective) == (
            "optimal",
            pytest.approx(optima[path.stem], rel=1e-6),
        )


@pytest.mark.parametrize("status", ["infeasible", "unbounded"])
def test_netlib_problems_with_no_optimum_are_proved_so(public_data, status):
    assert {kr.solve(kr.read(path)).status for path in (public_data / "netlib" / status).iterdir()} == {
        status
    }
