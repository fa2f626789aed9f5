import json
import signal
import subprocess
import sys

import pytest

import karush as kr
from karush.comparisons.storage import replacing

TABLE = "a,b,note,y\n1,0,x,1\n0,2,x,2\n1,1,x,4\n3,-1,x,-1\n"


@pytest.fixture
def table(tmp_path):
    (tmp_path / "data.csv").write_text(TABLE)
    return tmp_path / "data.csv"


def test_the_catalogue_passes_and_holds_every_family(karush):
    status, out, _ = karush("check", "--json")
    report = json.loads(out)
    assert (status, report["ok"]) == (0, True)
    assert {check["family"] for check in report["checks"]} == {family.name for family in kr.families()}


def test_one_familys_examples_show_every_method(karush):
    status, out, _ = karush("check", "ridge", "--tol", "1e-7")
    assert status == 0
    assert "dual/osqp" in out


def test_the_lasso_on_the_diabetes_file(karush, public_data):
    status, out, _ = karush(
        "check", "lasso", public_data / "regression/diabetes.csv", "--target", "y", "--lam", 100, "--json"
    )
    assert status == 0
    assert json.loads(out)["objective"] == pytest.approx(642043.9304)  # as scikit-learn's Lasso reaches


def test_solve_uses_the_named_columns_in_any_case(karush, table):
    status, out, _ = karush(
        "solve", "Ridge", table, "--target", "Y", "--features", "B, a", "--lam", 0, "--no-intercept", "--json"
    )
    report = json.loads(out)
    assert (status, report["labels"]["coef"]) == (0, ["b", "a"])
    assert report["values"]["coef"] == pytest.approx([103 / 62, 30 / 62])


def test_a_failed_check_exits_with_one(karush, table):
    status, out, _ = karush(
        "solve", "lasso", table, "--target", "y", "--features", "a,b", "--lam", 0.1, "--max-iter", 0
    )
    assert status == 1
    assert out.startswith("inaccurate")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("lasso FILE --target y --lam 1", "'note'"),
        ("lasso FILE --target z --lam 1", "'z'"),
        ("lasso FILE --target y --features a,b --lam -1", "lam is negative"),
        ("lasso FILE --target y --features a,y --lam 1", "used twice"),
        ("lasso FILE --target y", "--lam"),
        ("lasso FILE --target y --lam ten", "--lam"),
        ("lasso missing.csv --target y --lam 1", "missing.csv"),
        ("lassso FILE", "no family 'lassso'"),
    ],
)
def test_bad_input_exits_with_two_and_one_line(karush, table, words, message):
    status, out, err = karush("check", *[table if word == "FILE" else word for word in words.split()])
    assert (status, out) == (2, "")
    assert message in err
    assert len(err.splitlines()) == 1


def test_bad_input_is_still_one_json_object(karush):
    status, out, _ = karush("check", "nothing", "--json")
    assert (status, json.loads(out)["ok"]) == (2, False)


@pytest.mark.parametrize("family", [family.name for family in kr.families() if family.load])
def test_each_family_has_help(karush, family):
    status, out, _ = karush("solve", family, "--help")
    assert status == 0
    assert "--method" in out


@pytest.mark.parametrize(
    "words", [["-c", "import karush"], ["-m", "karush", "--help"], ["-m", "karush", "check", "--help"]]
)
def test_starting_up_loads_nothing_heavy(words):
    run = subprocess.run(
        [sys.executable, "-X", "importtime", *words], capture_output=True, text=True, check=True
    )
    loaded = {line.split("|")[-1].strip() for line in run.stderr.splitlines()}
    assert "karush" in loaded
    assert not loaded & {"cvxpy", "numba"}


def test_predictions_are_written_and_names_stay_text(karush, tmp_path):
    (tmp_path / "in.csv").write_text("=1+1,y\n1,2\n2,4\n")
    words = ["solve", "ridge", tmp_path / "in.csv", "--target", "y", "--lam", 0, "--no-intercept", "--out"]
    assert karush(*words, tmp_path / "out.csv")[0] == 0
    header, *rows = (tmp_path / "out.csv").read_text().splitlines()
    assert header == "'=1+1,observed,prediction"
    assert [float(row.split(",")[2]) for row in rows] == pytest.approx([2, 4])
    for bad, message in [("in.csv", "input files"), ("no/out.csv", "cannot be written"), ("out.xls", ".csv")]:
        status, _, err = karush(*words, tmp_path / bad)
        assert (status, message in err) == (2, True)
    assert (tmp_path / "in.csv").read_text().startswith("=1+1")


def test_a_failed_write_leaves_the_old_file_whole(table):
    def write_half():
        with replacing(table) as file:
            file.write(b"half")
            raise OSError(28, "No space left on device")

    with pytest.raises(ValueError, match="No space left"):
        write_half()
    assert [path.read_text() for path in table.parent.iterdir()] == [TABLE]


@pytest.mark.skipif(sys.platform == "win32", reason="it sends a POSIX signal")
def test_ctrl_c_stops_work_that_python_cannot_interrupt():
    script = (
        "import ctypes, signal; from karush.cli.output import watched;"
        "signal.signal(signal.SIGINT, signal.default_int_handler);"
        "watched('', lambda: [print(flush=True), ctypes.CDLL(None).sleep(600)])"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert (process.wait(60), process.stderr.read()) == (130, b"")
