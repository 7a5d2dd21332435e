import re
from html import unescape

import numpy as np
import pytest
from markdown_it import MarkdownIt

import riskcert as rc

RENDER = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render
OWN_TAGS = {"h3", "p", "table", "thead", "tbody", "tr", "th", "td", "code", "ul", "li"}
OWN_TAGS |= {"details", "summary", "sub"}
PIECES = [
    *"`*_[]()|~$!#<>&\\:-+=@. a1",
    *["<img src=x>", "[a](b)", "![a](b)", "**a**", "&amp;", "@team", "#12", ":tada:", "```"],
    *["https://example.invalid", "www.example.invalid", "</details>", "<!--", "1. ", "\\|"],
]


def decide(name, slices=None, gain=0.5):
    old = np.full(400, 0.75)
    return rc.gate(None, old, {name: old - gain}, "loss", support=(0, 1), slices=slices)


def text_of(html):
    return unescape(re.sub("<[^>]*>", "", html))


def test_the_summary_holds_the_verdict_its_table_and_its_assumptions():
    decision = decide("new")
    html, verdict = RENDER(rc.to_markdown(decision)), decision.verdict()
    assert html.startswith("<h3>RELEASE new</h3>")
    assert re.findall("<td[^>]*>(.*?)</td>", html) == list(verdict.listings[0].rows[0])
    assert all(said.replace("`", "") in text_of(html) for said in verdict.findings)
    assert "give <code>groups</code>" in html


@pytest.mark.parametrize("blocked", [False, True])
def test_names_stay_text(blocked):
    """A blocked release puts the name at the start of a sentence, where it could begin a list."""
    rng = np.random.default_rng(0)
    part = np.arange(400) < 60
    for _ in range(150):
        name = "".join(rng.choice(PIECES, rng.integers(1, 5))).strip() or "a"
        gain = np.where(part & blocked, -0.25, 0.5)
        decision = decide(name, {name: np.where(part, name, "rest")}, gain)
        assert decision.released != blocked
        html = RENDER(rc.to_markdown(decision))
        assert set(re.findall(r"<(\w+)", html)) <= OWN_TAGS, name
        assert (html.count("<ul>"), html.count("</details>")) == (1, 1), name
        cells = [text_of(cell) for cell in re.findall("<td[^>]*>(.*?)</td>", html)]
        assert (len(cells), cells[0]) == (7 + 2 * 8, name)
        assert f"{name} = {name}" in cells
        assert blocked or text_of(html).startswith(f"RELEASE {name}\n")
        plain = text_of(re.sub("<code>.*?</code>", " ", html))
        assert not re.search(r"@|#\d|://|www\.|:tada:", plain), name


def test_a_thousand_long_slices_fit_in_a_comment_with_the_harmed_one():
    rows = np.arange(3000)
    slices = np.array([f"{'|' * 500}{row % 900}" if row >= 100 else "~harmed" for row in rows])
    old = np.full(3000, 0.5)
    new = np.where(rows < 100, 1.0, 0.0)
    summary = rc.to_markdown(rc.gate(None, old, new, "loss", support=(0, 1), slices=slices))
    assert len(summary) < 65_536
    assert re.search(r"harmed \|.*proved worse", summary)
    assert "the other 841 rows" in summary
