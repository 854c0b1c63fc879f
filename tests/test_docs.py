"""Every example in the README and the manual runs, in order, in a folder that holds the demo's files."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from workbench import saol

ROOT = Path(__file__).parents[1]
PAGES = [
    *(ROOT / name for name in ("README.md", "CONTRIBUTING.md", "CHANGELOG.md")),
    *sorted([*ROOT.glob("docs/*.md"), *ROOT.glob("saol_es/reducer/*/README.md")]),
]
EXAMPLE = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# A page's Python examples share one interpreter, and so do its commands where they need no shell.
RUNNER = r"""
import re, shlex, subprocess, sys
from saol_es.cli import main
scope = {"__name__": "__main__"}
for language, code in %r:
    if language == "python":
        exec(code, scope)
    elif re.fullmatch(r"(saol [^|<>$;&*\\\n]*\n)+", code):
        for line in code.splitlines():
            sys.argv = shlex.split(line, comments=True)
            try:
                main()
            except SystemExit as ending:
                assert not ending.code, line
    else:
        subprocess.run(["bash", "-euo", "pipefail", "-c", code], check=True)
"""


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    return folder, saol("demo", "--keep", folder, timeout=600).stdout


def test_the_demo_crashes_resumes_verifies_and_audits(demo):
    killed_at = int(re.search(r"Killed, with ([\d,]+) rounds", demo[1])[1].replace(",", ""))
    assert 0 < killed_at < 8784
    assert re.search(rf"repeats +{killed_at:,}\n(.|\n)*ok: (.|\n)*regret", demo[1])


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda page: page.name
)
def test_the_examples_run(page, demo, tmp_path):
    shutil.copytree(demo[0], tmp_path, dirs_exist_ok=True)
    shutil.copytree(ROOT / "docs" / "tutorial", tmp_path, dirs_exist_ok=True)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    script = RUNNER % EXAMPLE.findall(page.read_text())
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], name


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []
