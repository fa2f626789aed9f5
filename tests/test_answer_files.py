"""`karush certify` on answers as other programs save them."""

import json

import numpy as np
import pytest
import scipy.io

DATA = "a,b,y\n1,0,2.5\n0,1,-1.25\n1,1,0.25\n2,3,-2.75\n"  # y = 1 + 1.5a − 2.25b
TEXTS = {
    "column.txt": "1.5\n-2.25\n",
    "row.csv": "1.5,-2.25\n",
    "matlab.txt": "   1.5000000e+00\n  -2.2500000e+00\n",
    "header.csv": "Coef,Intercept\n1.5,1\n-2.25,\n",
    "other_name.csv": "beta\r\n1.5\r\n-2.25\r\n",
    "r_write_csv.csv": '"","x"\n"(Intercept)",1\n"b",-2.25\n"a",1.5\n',
    "r_write_csv2.csv": '"";"x"\n"(Intercept)";1\n"a";1,5\n"b";-2,25\n',
    "r_write_table.txt": '"x"\n"1" 1.5\n"2" -2.25\n',
    "pandas.csv": ",coef\n0,1.5\n1,-2.25\n",
    "by_name.csv": "intercept,B,A\n1,-2.25,1.5\n",
    "commas.csv": "\ufeff1,5\n-2,25\n",
    "numpy.txt": "# fitted\n1.5\n-2.25\n",
    "parts.json": '{"coef": [1.5, -2.25], "intercept": 1}',
    "bare.json": "[1.5, -2.25]",
}


@pytest.fixture
def certify(karush, tmp_path):
    (tmp_path / "data.csv").write_text(DATA)

    def run(name):
        return karush(
            "certify",
            "ridge",
            tmp_path / "data.csv",
            "--target",
            "y",
            "--lam",
            0,
            "--answer",
            tmp_path / name,
            "--json",
        )

    return run


@pytest.mark.parametrize("name", TEXTS)
def test_a_right_answer_passes_and_a_wrong_one_fails(certify, tmp_path, name):
    for text, status, verdict in [
        (TEXTS[name], 0, "certified"),
        (TEXTS[name].replace("25", "26"), 1, "refuted"),
    ]:
        (tmp_path / name).write_bytes(text.encode())
        found, out, _ = certify(name)
        assert (found, json.loads(out).get("verdict")) == (status, verdict), out


def test_binary_files(certify, tmp_path):
    np.save(tmp_path / "a.npy", [1.5, -2.25])
    np.savez(tmp_path / "a.npz", coef=[1.5, -2.25], intercept=2)
    scipy.io.savemat(tmp_path / "a.mat", {"coef": [[1.5], [-2.25]], "intercept": 1})
    np.save(tmp_path / "pickled.npy", np.array([{}], dtype=object))
    assert [certify(name)[0] for name in ("a.npy", "a.npz", "a.mat", "pickled.npy", "absent.mat")] == [
        0,
        1,
        0,
        2,
        2,
    ]


def test_what_solve_prints_can_be_certified(certify, karush, tmp_path):
    (tmp_path / "ours.json").write_text(
        karush("solve", "ridge", tmp_path / "data.csv", "--target", "y", "--lam", 0, "--json")[1]
    )
    assert certify("ours.json")[0] == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1\n1.5\n-2.25\n", "shape"),
        ("coef\n1.5\noops\n", "row 3: 'oops'"),
        ("a,1.5\nc,2\n", "'c' is neither"),
        ("a,1.5\n(Intercept),2\n", "no entry for the column 'b'"),
        ("coef,b0\n1.5,7\n-2.25,\n", "'b0'"),
        ("", "no numbers"),
    ],
)
def test_an_unclear_answer_is_refused(certify, tmp_path, text, message):
    (tmp_path / "answer.csv").write_text(text)
    status, _, err = certify("answer.csv")
    assert status == 2
    assert message in err
