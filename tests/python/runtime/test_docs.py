"""The manual's Python snippets and the examples run. Rust snippets run with the crate's doctests."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def extract_snippets(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M))


def run_script(arguments, working_directory, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    process = subprocess.run(
        [sys.executable, *arguments], cwd=working_directory, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


@pytest.mark.parametrize("page", list(filter(extract_snippets, PAGES)), ids=lambda page: page.name)
def test_page_snippets_run(page, tmp_path, monkeypatch):
    run_script(["-c", extract_snippets(page)], tmp_path, monkeypatch)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_api_reference_lists_every_public_name():
    import rhdb

    reference = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    members = [name for name in dir(rhdb.hdbscan([[0], [1]])) if not name.startswith("_")]
    assert [name for name in [*rhdb.__all__, *members] if not re.search(rf"\b{name}\b", reference)] == []


@pytest.mark.parametrize(
    ("example", "expected_output"),
    [
        ("quickstart", "3 clusters"),
        ("daily_job", "new: cluster 3"),
        ("places", "3 clusters"),
        ("topics", "4 topics"),
        ("tfidf", "5 groups"),
        ("fingerprints", "6 series"),
        ("dask_parquet", "12 clusters"),
    ],
)
def test_examples(example, expected_output, tmp_path, monkeypatch):
    assert expected_output in run_script([ROOT / "examples" / f"{example}.py"], tmp_path, monkeypatch)
