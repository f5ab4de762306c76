"""Adds up the JUnit reports named on the command line: what was skipped and why, then one closing line."""

import re
import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def outcome(case: ElementTree.Element) -> str:
    marks = {child.tag for child in case}
    if marks & {"failure", "error"}:
        return "failed"
    return "skipped" if "skipped" in marks else "passed"


def main() -> None:
    counts: Counter[str] = Counter()
    reasons: Counter[str] = Counter()
    for path in map(Path, sys.argv[1:]):
        if not path.exists():  # Its runner died before it could write one.
            counts["failed"] += 1
            continue
        report = ElementTree.parse(path)
        counts.update(map(outcome, report.iter("testcase")))
        reasons.update(mark.get("message", "no reason given") for mark in report.iter("skipped"))
        # A Catch2 program counts as one test, and lists the cases that it left out.
        for output in report.iter("system-out"):
            left_out = re.findall(r"^skipped: .*: (.*)$", output.text or "", re.MULTILINE)
            counts["skipped"] += len(left_out)
            reasons.update(left_out)
    for reason, count in reasons.most_common():
        print(f"{count} skipped: {reason}")
    print(f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped")
    sys.exit(1 if counts["failed"] else 0)


if __name__ == "__main__":
    main()
