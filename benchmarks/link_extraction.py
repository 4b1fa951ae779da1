"""The share of real PDFs' link annotations that are also found in the text of their page.

python benchmarks/link_extraction.py DATA [--split development|test] [--show-misses]

The PDFs are split by the parity of their hash. Only the development half may inform the finder's rules.
"""

import argparse
import hashlib
import re
from collections import Counter, defaultdict
from pathlib import Path

from archivesift.crawls.extraction.annotations import extract_linked_pages
from archivesift.crawls.extraction.result import DEFAULT_LIMITS
from archivesift.links.reading.citations import clean_target
from archivesift.links.reading.pdf import read_pdf_pages


def get_key(uri: str) -> str:
    return re.sub(r"^\w+://(?:www\.)?|[/.,;]+$", "", uri).lower()


def count_page(text: str, targets: list[str], found: set[str], *, show_misses: bool) -> Counter[str]:
    expected = {get_key(link.uri_r) for target in targets if (link := clean_target(target))}
    compact_text = "".join(text.split()).lower()
    printed = {key for key in expected if key.removeprefix("doi.org/") in compact_text}
    baseline = {get_key(link.uri_r) for uri in re.findall(r"https?://\S+", text) if (link := clean_target(uri))}
    for key in printed - found if show_misses else ():
        print(key, "|", sorted(other for other in found - expected if other[:12] == key[:12])[:2])
    return Counter(
        annotations=len(expected),
        found=len(expected & found),
        baseline_found=len(expected & baseline),
        printed=len(printed),
        printed_found=len(printed & found),
        printed_baseline_found=len(printed & baseline),
        text_links=len(found),
        text_links_without_annotation=len(found - expected),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--split", choices=["development", "test"], default="test")
    parser.add_argument("--show-misses", action="store_true")
    arguments, counts = parser.parse_args(), Counter[str]()
    for path in sorted((arguments.shared / "data" / "pdfs").rglob("*.pdf")):
        data = path.read_bytes()
        if hashlib.sha256(data).digest()[0] % 2 == (arguments.split == "test"):
            counts["pdfs"] += 1
            pages, found = extract_linked_pages(data, DEFAULT_LIMITS).pages, defaultdict[str, set[str]](set)
            for citation in read_pdf_pages([(text, []) for text, _ in pages]):
                found[citation.location].add(get_key(citation.link.uri_r))
            counts["pdfs_with_annotations"] += any(targets for _, targets in pages)
            for number, (text, targets) in enumerate(pages, start=1):
                if targets:
                    counts += count_page(text, targets, found[f"page {number}"], show_misses=arguments.show_misses)
    for name, count in counts.items():
        print(f"{name}: {count:,}")
    print(f"Found {counts['found'] / counts['annotations']:.1%} of the annotations,", end=" ")
    print(f"and {counts['printed_found'] / counts['printed']:.1%} of those whose URI is printed on the page.")


if __name__ == "__main__":
    main()
