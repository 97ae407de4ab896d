"""The MkDocs hook. It adds the README and the linked source files, and fills in the reference."""

import posixpath
import re
from collections.abc import Callable
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page

from manual import components, config, plugin
from manual.examples import FENCED

ROOT = Path(__file__).parents[1]
PLACEHOLDER = "<!-- generated -->"
GENERATED = {
    "reference/components.md": components.sections,
    "reference/config.md": config.sections,
    "reference/plugin.md": plugin.sections,
}
_LINK = re.compile(
    rf"{FENCED.pattern}|`[^`\n]+`|(?<=\]\()(?P<target>[^():#\s]+)(?=[#)])", FENCED.flags
)
_IMAGES = (".png", ".jpg", ".svg", ".pdf")


def _with_links(markdown: str, change: Callable[[str], str]) -> str:
    """Apply `change` to the path of each relative link and image that is not inside code."""
    return _LINK.sub(lambda match: change(match[0]) if match["target"] else match[0], markdown)


def _source_page(path: Path) -> str:
    """Return a page that shows a file of the repository, or lists a folder's files."""
    if path.is_dir():
        shown = sorted(each for each in path.glob("[!._]*") if each.suffix not in _IMAGES)
        body = "\n".join(f"- [`{each.name}`]({path.name}/{each.name})" for each in shown)
    else:
        language = {".py": "python", ".smk": "python", ".yaml": "yaml"}.get(path.suffix, "text")
        body = f"``````{language}\n{path.read_text(encoding='utf-8').rstrip()}\n``````"
    return f"---\nsearch:\n  exclude: true\n---\n# `{path.relative_to(ROOT)}`\n\n{body}\n"


def _place_in_site(path: str, files: Files, config: MkDocsConfig) -> str:
    """Return the site's path for one in the repository. What is not in docs/ is added."""
    if path == "README.md":
        return "index.md"
    if path.startswith(("docs/", "../")) or not (ROOT / path).exists():
        return path.removeprefix("docs/")  # MkDocs reports it if it is missing
    is_image = path.endswith(_IMAGES)
    place = f"source/{path}" if is_image else f"source/{path}.md"
    if place not in files.src_uris:
        file = File.generated(config, place, content="", inclusion=InclusionLevel.NOT_IN_NAV)
        files.append(file)
        if is_image:
            file.content_bytes = (ROOT / path).read_bytes()
        else:
            file.content_string = _relinked(_source_page(ROOT / path), path, place, files, config)
    return place


def _relinked(markdown: str, origin: str, place: str, files: Files, config: MkDocsConfig) -> str:
    """Rewrite the links of a page that is at `origin` in the repository and `place` in the site."""

    def change(link: str) -> str:
        path = posixpath.normpath(posixpath.join(posixpath.dirname(origin), link))
        return posixpath.relpath(
            _place_in_site(path, files, config), posixpath.dirname(place) or "."
        )

    return _with_links(markdown, change)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    origins = {file: f"docs/{file.src_uri}" for file in files.documentation_pages()}
    home = File.generated(config, "index.md", abs_src_path=str(ROOT / "README.md"))
    files.append(home)
    for file, origin in (origins | {home: "README.md"}).items():
        file.content_string = _relinked(file.content_string, origin, file.src_uri, files, config)
    for asset in ROOT.glob("manual/assets/*"):
        files.append(File.generated(config, f"assets/{asset.name}", abs_src_path=str(asset)))
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    if sections := GENERATED.get(page.file.src_uri):
        return markdown.replace(PLACEHOLDER, "\n\n".join(filter(None, sections())))
    return markdown
