"""The manual's examples run, its reference is complete, and its site builds."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fedcore.core.part import Part
from fedcore.core.privacy import Privacy
from fedcore.studies.project import create_project
from manual import components, config, plugin
from manual.examples import blocks
from manual.hook import GENERATED, PLACEHOLDER
from tests.project import ROOT

PAGES = [
    path.relative_to(ROOT).as_posix()
    for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))
    if path.relative_to(ROOT).as_posix().removeprefix("docs/") not in GENERATED
]


def run_module(*arguments, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"cwd": folder, "env": os.environ | {"PATH": path}, "stdin": subprocess.DEVNULL}
    done = subprocess.run([sys.executable, "-m", *arguments], capture_output=True, **options)
    return done.returncode, (done.stdout + done.stderr).decode()


def run_page(markdown, folder):
    (folder / "page.md").write_text(markdown)
    return run_module("manual.examples", "page.md", folder=folder)


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if page != "docs/tutorial.md"])
def test_the_examples_run(page, tmp_path):
    create_project(tmp_path)
    status, output = run_module("manual.examples", ROOT / page, folder=tmp_path)
    assert status == 0, output


@pytest.mark.parametrize("page", PAGES)
def test_a_page_has_an_example_that_runs(page):
    assert any(block.is_run for block in blocks((ROOT / page).read_text(encoding="utf-8")))


def test_blocks_are_written_run_or_only_shown(tmp_path):
    page = (
        '1. An item\n\n   ```python title="a/b.py"\n   first\n   ```\n'
        "```python\nword = open('a/b.py').read()\n```\n"
        "```bash\nexit 1\n```\n"
        "```sh\necho second >> a/b.py\n```\n"
        "```python\nprint(word + open('a/b.py').read())\n```\n"
    )
    assert run_page(page, tmp_path) == (0, "first\nfirst\nsecond\n\n")


@pytest.mark.parametrize(
    ("block", "place"), [("sh\nfalse\ntrue", "at line 3"), ("python\n1 / 0", '"page.md", line 4')]
)
def test_a_failing_example_fails_its_page(block, place, tmp_path):
    status, output = run_page(f"# Title\n\n```{block}\n```\n", tmp_path)
    assert status and place in output


def test_every_hook_has_an_example():
    """For a new public method that is no hook, add its name to `manual.plugin._NOT_HOOKS`."""
    hooks = {(cls, name) for cls in plugin.base_classes() for name in plugin.hooks(cls)}
    assert {(Part, "plan"), (Privacy, "plan")} <= hooks
    shown = plugin.examples(plugin.EXAMPLES.read_text(encoding="utf-8"))
    assert not sorted(f"{cls.__name__}.{name}" for cls, name in hooks - shown.keys())


def test_an_example_counts_only_for_its_own_base_class():
    shown = plugin.examples("## A\n```python\nclass A(Part):\n    def plan(self): ...\n```\n")
    assert shown[Part, "plan"] == "A" and (Privacy, "plan") not in shown


@pytest.mark.parametrize(
    ("module", "row"),
    [
        (components, r"\| `f` \| integer ≥ 0, or `null` \| `null` \| the true number"),  # beside
        (components, r"\| `nnm` \| `true` or `false` \| `false` \| First replace"),  # above
        (config, r"\| `threads` \| integer ≥ 1 \| `1` \| CPU threads"),  # from config.yaml
        (config, r"### `figures.NAME`"),
        (plugin, r"def merge\(self, step: Step, server: Server\) -> Step\n```\nReturn the step"),
    ],
)
def test_the_reference_has_what_the_source_says(module, row):
    assert re.search(row, "\n".join(module.sections()))


@pytest.mark.slow
def test_the_site_builds_and_needs_no_network(tmp_path):
    status, output = run_module("mkdocs", "build", "--site-dir", tmp_path, folder=ROOT)
    assert status == 0, output
    pages = {path: path.read_text(encoding="utf-8") for path in tmp_path.rglob("*.html")}
    assert 'src="reproduction.png"' in pages[tmp_path / "index.html"]
    assert "aggregator-krum" in (tmp_path / "search/search_index.js").read_text(encoding="utf-8")
    for path, html in pages.items():
        assert PLACEHOLDER not in html, path
        assert not re.search(r'<(script|link|img)\b[^>]*="(https?:)?//', html), path


@pytest.mark.slow
def test_a_broken_link_or_anchor_fails_the_build(tmp_path):
    shutil.copytree(ROOT / "manual", tmp_path / "manual")
    settings = (ROOT / "mkdocs.yml").read_text().partition("\nnav:")[0]
    (tmp_path / "mkdocs.yml").write_text(settings)
    (tmp_path / "README.md").write_text("[a](docs/page.md#title) [b](docs/page.md#gone)")
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/page.md").write_text("# Title\n[c](../manual/hook.py) [d](../gone.py)")
    status, output = run_module("mkdocs", "build", folder=tmp_path)
    warnings = re.findall(r"WARNING +-.*", output)
    assert status and len(warnings) == 2 and all("gone" in line for line in warnings), output
