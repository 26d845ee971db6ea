"""Runs the manual: a page's `python` blocks in order, each against the `text` block after it."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
LINK = re.compile(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)")
BLOCK = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_the_code_prints_what_the_page_says(page, capsys, tmp_path, monkeypatch, request):
    if page.name == "cluster.md":
        request.getfixturevalue("briefly_loopback_only")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for number, (code, output) in enumerate(BLOCK.findall(page.read_text("utf-8"))):
        source = tmp_path / f"block{number}.py"
        source.write_text(code, "utf-8")
        exec(compile(code, source, "exec"), namespace)
        assert capsys.readouterr().out == output


def test_the_tests_on_the_testing_page_pass(pytester):
    blocks = BLOCK.findall((ROOT / "docs" / "testing.md").read_text("utf-8"))
    pytester.makepyfile("\n".join(code for code, _ in blocks[:2]))
    pytester.runpytest_subprocess("-o", "trio_mode=true").assert_outcomes(passed=1)


def anchors_in(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for page in PAGES:
        for target, anchor in LINK.findall(page.read_text("utf-8")):
            goal = page.parent / target if target else page
            assert goal.exists(), f"{page.name} links to {target}"
            assert not anchor or anchor in anchors_in(goal), (
                f"{page.name} links to {target}#{anchor}"
            )
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
