"""Every Python sample in the docs runs. A page's samples share one namespace."""

import re
from pathlib import Path

import pytest

from karush.comparisons import family

ROOT = Path(__file__).resolve().parents[1]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
SAMPLES = {
    name: re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S) for name, page in PAGES.items()
}


@pytest.mark.parametrize("name", [name for name, samples in SAMPLES.items() if samples])
def test_samples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(family, "_registered", {})
    exec(compile("\n".join(SAMPLES[name]), name, "exec"), {"__name__": "sample"})


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", PAGES[name].read_text("utf-8"))
    assert not [target for target in targets if not (PAGES[name].parent / target).exists()]
