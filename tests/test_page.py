"""The HTML page, in a real browser where there is one."""

import os
import re
import shutil
import subprocess

import pytest

import karush as kr

HOSTILE = "<img src=x onerror=document.title='ran'><script>document.title='ran'</script>"


@pytest.fixture
def page(karush, tmp_path):
    (tmp_path / "data.csv").write_text(f"{HOSTILE},$b_,y\n1,0,1\n0,2,2\n1,1,4\n3,-1,-1\n")
    words = ["solve", "lasso", tmp_path / "data.csv", "--target", "y", "--lam", 0.5]
    assert karush(*words, "--html", tmp_path / "page.html", "--plot", tmp_path / "plot.png")[0] == 0
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    return tmp_path / "page.html"


def test_the_page_is_self_contained_and_says_how_to_repeat_it(page):
    html = page.read_text()
    assert re.search(r"<body><h1[^>]*>optimal", html)
    assert "<script" not in html
    assert {source[:5] for source in re.findall(r'<img [^>]*src="([^"]*)"', html)} == {"data:"}
    assert "--lam 0.5" in html
    assert f"karush {kr.__version__}" in html


def test_a_browser_shows_names_as_text(page, tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser is None:
        pytest.skip("Chromium is not installed")
    quiet = [
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ]
    words = [
        browser,
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        *quiet,
        f"--user-data-dir={tmp_path / 'profile'}",
    ]
    words += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    dom = subprocess.run(
        [*words, "--dump-dom", page.as_uri()], capture_output=True, text=True, timeout=120
    ).stdout
    assert "<title>optimal" in dom
    assert re.search(r"<td[^>]*>&lt;img src=x", dom)
    assert dom.count("<img ") == page.read_text().count('src="data:')


def test_each_kind_of_result_has_a_page(tmp_path):
    battery = kr.check_solver(
        lambda p: 0 * p.X[0], kr.Ridge, groups=["gaussian"], instances=2, time_limit=None, seed=7
    )
    comparison = kr.compare(kr.Lasso(**kr.dataset("diabetes"), lam=100), history=True)
    for result, text in [
        (battery, "seed 7"),
        (comparison, "data:image/png"),
        (kr.check_notes("duality"), "seed 0"),
    ]:
        kr.write_html(result, tmp_path / "page.html")
        assert text in (tmp_path / "page.html").read_text()


def test_a_frame_keeps_the_column_names():
    data = kr.dataset("diabetes")
    assert list(kr.solve(kr.Ridge(**data, lam=1)).to_frame()["coef"].index) == data["names"]
