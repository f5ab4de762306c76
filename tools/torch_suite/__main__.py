"""Exports the suite into the cache, or with --check judges what is there and lists all that is not right."""

import argparse
import collections
import functools
import importlib
import re
import sys
from pathlib import Path

from tools.driver import Inlay, on_backend
from tools.torch_suite import cases


def export(group: str, pattern: str) -> None:
    import torch

    from tools.torch_suite import exporting

    torch.set_num_threads(1)
    source, exporter = group.split("-")
    jobs = importlib.import_module(f"tools.torch_suite.{source}").jobs(exporter)
    exporting.run_jobs([job for job in jobs if re.search(pattern, job.name)], cases.FOLDER / group)
    if not pattern:
        cases.marker(group).touch()


def check(group: str, pattern: str, backend: str, inlay: Inlay) -> bool:
    counts: collections.Counter[cases.Verdict] = collections.Counter()
    for case in cases.stored(group):
        if re.search(pattern, case.model.parent.name):
            finding = case.judge(functools.partial(inlay.run, options=on_backend(backend)))
            counts[finding.verdict] += 1
            if finding.verdict != cases.Verdict.RIGHT:
                print(f"{finding.verdict.name} {case.name}: {' '.join(finding.detail.split())}", flush=True)
    print(f"{group} on {backend}. {cases.summary(counts)}.")
    return not any(verdict.failed for verdict in counts)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev export torch", description=__doc__)
    parser.add_argument("--group", action="append", choices=cases.GROUPS, help="all of them by default")
    parser.add_argument("--only", default="", metavar="REGEX", help="of the operators' and models' names")
    parser.add_argument("--check", metavar="BACKEND")
    parser.add_argument("--inlay", type=Path, default=Inlay.program, help="the program to check")
    arguments = parser.parse_args()
    groups = arguments.group or cases.GROUPS
    if arguments.check:
        results = [check(group, arguments.only, arguments.check, Inlay(arguments.inlay)) for group in groups]
        sys.exit(not all(results))
    for group in groups:
        export(group, arguments.only)


if __name__ == "__main__":
    main()
