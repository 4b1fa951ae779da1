"""Accuracy and CPU time of language detection on the catalogued PDFs.

python benchmarks/languages.py DATA
"""

import argparse
import csv
import time
from pathlib import Path

from archivesift.crawls.extraction.language import detect_language
from archivesift.crawls.extraction.pdf import extract_pdf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    directory = parser.parse_args().shared / "data" / "catalogued"
    with (directory / "records.csv").open(encoding="utf-8") as file:
        records = [record for record in csv.DictReader(file) if record["guessed_language"]]
    match_count, pdf_count, cpu_seconds = 0, 0, 0.0
    for record in records:
        extraction = extract_pdf((directory / "pdfs" / record["file"]).read_bytes())
        if extraction.status == "ok":
            start = time.process_time()
            match_count += detect_language(extraction.text) == record["guessed_language"]
            cpu_seconds += time.process_time() - start
            pdf_count += 1
    print(f"{match_count} of {pdf_count} agree, at {1000 * cpu_seconds / pdf_count:.1f} CPU ms a PDF.")


if __name__ == "__main__":
    main()
