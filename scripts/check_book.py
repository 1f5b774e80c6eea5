"""Fails on what mdBook lets pass: `check_book.py BOOK`, after `mdbook build BOOK`.

That is a missing include or anchor, a page that is in no table of contents, and a broken link.
"""

import re
import sys
from collections.abc import Iterator
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit

INCLUDE = re.compile(r"(?<!\\)\{\{#include\s+([^:}\s]+)(?::(\w+))?\s*\}\}")


class Page(HTMLParser):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.ids: set[str] = set()
        self.links: list[str] = []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        for name, value in attrs:
            if value and name == "id":
                self.ids.add(value)
            elif value and (tag, name) in [("a", "href"), ("img", "src")]:
                self.links.append(value)


def source_problems(source: Path) -> Iterator[str]:
    contents = (source / "SUMMARY.md").read_text(encoding="utf-8")
    for page in sorted(source.rglob("*.md")):
        name = page.relative_to(source).as_posix()
        if name != "SUMMARY.md" and not name.startswith("generated/") and f"({name})" not in contents:
            yield f"{page}: not in SUMMARY.md"
        for target, anchor in INCLUDE.findall(page.read_text(encoding="utf-8")):
            included = page.parent / target
            if not included.is_file():
                yield f"{page}: includes {target}, which is missing"
            elif anchor and not re.search(rf"ANCHOR:\s*{anchor}\b", included.read_text(encoding="utf-8")):
                yield f"{page}: includes {target}, which has no anchor {anchor}"


def link_problems(built: Path) -> Iterator[str]:
    pages = {path.resolve(): Page(path) for path in built.rglob("*.html")}
    if not pages:
        yield f"{built}: no pages; run `mdbook build` first"
    for path, page in pages.items():
        for link in map(urlsplit, page.links):
            if link.scheme or path.name == "404.html":
                continue
            target = (path.parent / unquote(link.path)).resolve() if link.path else path
            if not target.exists() or (link.fragment and target in pages and link.fragment not in pages[target].ids):
                yield f"{path}: the link to {link.geturl()} is broken"


if __name__ == "__main__":
    book = Path(sys.argv[1])
    problems = [*source_problems(book / "src"), *link_problems(book / "book")]
    print("\n".join(problems) or f"{book}: every include, anchor and link is in order.")
    sys.exit(bool(problems))
