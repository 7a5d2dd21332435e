"""Every snippet in the docs runs and prints what the page shows, and every link resolves."""

import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
OPTIONAL = ("dask", "mlflow", "torch", "transformers")
SNIPPET = re.compile(r"^```(python|bash)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
OUTPUT = re.compile(r"^```output\n(.*?)^```$", re.MULTILINE | re.DOTALL)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def snippets(page):
    return SNIPPET.findall(page.read_text("utf-8"))


@pytest.mark.parametrize("page", list(filter(snippets, PAGES)), ids=lambda page: page.name)
def test_snippets_run_in_order(page, tmp_path):
    steps = []
    for language, code in snippets(page):
        needed = [name for name in OPTIONAL if re.search(rf"(import|from) \S*{name}", code)]
        if "--scheduler" in code:
            needed.append("dask")
        if missing := [name for name in needed if not find_spec(name)]:
            pytest.skip(f"needs {', '.join(missing)}")
        shell = f"__import__('subprocess').run(['bash', '-ec', {code!r}], check=True)"
        steps.append(code if language == "python" else shell)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        [sys.executable, "-c", "\n".join(steps)],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    printed = " ".join((done.stdout + done.stderr).split())
    for shown in OUTPUT.findall(page.read_text("utf-8")):
        for part in shown.split("\n...\n"):
            assert " ".join(part.split()) in printed, f"The page shows:\n{part}\n\n{done.stdout}"


@each_page
def test_verdicts_are_shown_only_as_checked_output(page):
    assert not re.search(
        r"```text\n(RELEASE|RETAIN|BETTER|PLAN|RANK|Error)", page.read_text("utf-8")
    )


@each_page
def test_links_resolve(page):
    prose = re.sub(r"^```.*?^```$", "", page.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            slugs = [re.sub(r"[^\w\- ]", "", h.lower()).replace(" ", "-") for h in headings]
            assert anchor in slugs, f"{target}#{anchor}"
