"""Rules that keep the source easy to find one's way in, and `help` worth reading."""

import ast
import doctest
import inspect
import re
from collections import Counter
from graphlib import TopologicalSorter
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest

import riskcert

ROOT = Path(riskcert.__file__).parent
FILES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.rglob("*.py")
}
TREES = {name: ast.parse(path.read_text("utf-8")) for name, path in FILES.items()}


def installed(module):
    return all(find_spec(extra) for extra in ("torch", "dask") if f"riskcert.{extra}" in module)


def public_objects():
    for package in filter(
        installed, [f"riskcert{p}" for p in ("", ".paper", ".sklearn", ".torch")]
    ):
        module = import_module(package)
        for name in module.__all__:
            if callable(found := getattr(module, name)):
                yield pytest.param(found, id=f"{package}.{name}")


def test_no_two_classes_share_a_name():
    nodes = (node for tree in TREES.values() for node in ast.walk(tree))
    counts = Counter(node.name.lstrip("_") for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in counts.items() if count > 1] == []


def test_no_files_import_each_other_in_a_circle():
    def imported(tree):
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and node.module in FILES:
                for name in (f"{node.module}.{alias.name}" for alias in node.names):
                    yield name if name in FILES else node.module

    graph = {name: set(imported(tree)) - {name} for name, tree in TREES.items()}
    assert set(TopologicalSorter(graph).static_order()) == set(FILES)


@pytest.mark.parametrize("public", list(public_objects()))
def test_a_public_name_explains_its_parameters_and_has_an_example(public):
    text = public.__doc__ or ""
    assert ">>> " in text
    described = set(re.findall(r"\w+", inspect.getdoc(public)))
    if inspect.isfunction(public) or "Parameters\n" in text:
        assert set(inspect.signature(public).parameters) - described == set()
    if inspect.isfunction(public) and inspect.signature(public).return_annotation is not None:
        assert "Returns\n" in text


@pytest.mark.parametrize(
    "module",
    [name for name in FILES if ">>> " in FILES[name].read_text("utf-8") and installed(name)],
)
def test_the_examples_in_docstrings_run(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = doctest.testmod(import_module(module))
    assert results.attempted
    assert not results.failed
