"""Finds a page's examples and runs them: `python -m manual.examples PAGE`, in a project folder.

A fenced block with `title="path"` is written to that file. Without a title, an `sh` block is run by
`bash -e`, and a `python` block is run in a namespace that the page's blocks share. Any other block
is only shown.
"""

import re
import subprocess
import sys
import textwrap
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

FENCED = re.compile(
    r"^ *(?P<fence>`{3,})(?P<language>[\w-]*)(?P<rest>[^`\n]*)\n(?P<text>.*?)^ *(?P=fence) *$",
    re.MULTILINE | re.DOTALL,
)


class Block(NamedTuple):
    language: str
    title: str | None
    text: str
    line: int  # of its opening fence

    @property
    def is_run(self) -> bool:
        return self.title is None and self.language in ("sh", "python")


def blocks(markdown: str) -> list[Block]:
    found = []
    for match in FENCED.finditer(markdown):
        title = re.search(r'title="([^"]+)"', match["rest"])
        text, line = textwrap.dedent(match["text"]), markdown.count("\n", 0, match.start()) + 1
        found.append(Block(match["language"], title[1] if title else None, text, line))
    return found


def run_examples(page: Path) -> None:
    """Act on the page's blocks in order, in the working folder, and stop at the first error."""
    script = sys.modules["__main__"] = ModuleType("__main__")
    for block in blocks(page.read_text(encoding="utf-8")):
        if block.title:
            Path(block.title).parent.mkdir(parents=True, exist_ok=True)
            Path(block.title).write_text(block.text, encoding="utf-8")
        elif block.language == "python":
            # The empty lines make a traceback name the line of the page.
            exec(compile("\n" * block.line + block.text, page, "exec"), vars(script))
        elif block.language == "sh":
            sys.stdout.flush()
            if status := subprocess.run(["bash", "-ec", block.text]).returncode:
                sys.exit(f"{page}: the block at line {block.line} exited with {status}")


if __name__ == "__main__":
    run_examples(Path(sys.argv[1]))
