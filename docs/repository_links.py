"""A MkDocs hook that lets a page link to any file of the repository.

Pages link to samples and source files by relative path, as in `../config/helm/values.yaml`, which
works in a checkout and on a repository host. MkDocs knows only the files under docs/. This hook
adds each linked file to the site as a page under repository/, and points the link at that page.
A link to a file that does not exist is left as it is, so that MkDocs reports it.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel

# The first alternative consumes fenced and inline code, in which nothing is a link.
_CODE_OR_LINK = re.compile(r"(?s)(`+).*?\1|\]\((?P<path>[^)#:\s]+)(?P<anchor>#[^)\s]*)?\)")
_NOT_SEARCHED = "---\nsearch: {exclude: true}\n---\n"


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add the repository's top-level Markdown files, and all that any page links to."""
    root = Path(config.docs_dir).parent
    linked = {path.name for path in root.glob("*.md")}
    for file in files.documentation_pages():
        path = f"docs/{file.src_uri}"
        file.content_string = _redirect_links(file.content_string, path, root, linked)
    added: set[str] = set()
    while linked - added:
        path = min(linked - added)
        added.add(path)
        content = _redirect_links(_as_markdown(path, root), path, root, linked)
        inclusion = InclusionLevel.NOT_IN_NAV
        files.append(File.generated(config, _page_of(path), content=content, inclusion=inclusion))
    return files


def _page_of(path: str) -> str:
    """Return the place in the site of a path that starts at the repository's root."""
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    return f"repository/{path.removesuffix('.md')}.md"


def _redirect_links(markdown: str, source: str, root: Path, linked: set[str]) -> str:
    """Point the links of the file `source` at pages, and add targets outside docs/ to `linked`."""

    def redirect(match: re.Match[str]) -> str:
        if not match["path"]:
            return match[0]
        target = posixpath.normpath(posixpath.join(posixpath.dirname(source), match["path"]))
        if target.startswith(("..", "/")) or not (root / target).exists():
            return match[0]
        if not target.startswith("docs/"):
            linked.add(target)
        relative = posixpath.relpath(_page_of(target), posixpath.dirname(_page_of(source)) or ".")
        return f"]({relative}{match['anchor'] or ''})"

    return _CODE_OR_LINK.sub(redirect, markdown)


def _as_markdown(path: str, root: Path) -> str:
    """Return a Markdown file as it is, another file as a code block, and a folder as a listing."""
    file = root / path
    if file.is_dir():
        names = (child.name for child in file.iterdir() if child.name != "__pycache__")
        text = "\n".join(sorted(names))
    else:
        text = file.read_text("utf-8")
    if file.suffix == ".md":
        return text
    fence = "`" * 8  # longer than any fence within the file
    return f"{_NOT_SEARCHED}# `{path}`\n\n{fence}{file.suffix[1:] or 'text'}\n{text}\n{fence}\n"
