"""Runs the libFuzzer targets under ASan and UBSan. Each goes on from the corpus that its last run left."""

import argparse
import re
import resource
import subprocess
import sys
import time
from pathlib import Path

from tools.fuzz_seeds import FOLDER, MOST_BYTES, SEEDERS, corpus_of
from tools.paths import ROOT

LIMITS = (f"-max_len={MOST_BYTES}", "-timeout=30", "-rss_limit_mb=2048", "-malloc_limit_mb=1024")


def program_of(target: str) -> Path:
    return ROOT / f"build-address/tests/fuzz/targets/fuzz_{target}"


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def fuzz(target: str, seconds: int) -> bool:
    """Starts again after each new finding, so that one run shows them all."""
    corpus = corpus_of(target)
    findings = corpus.with_name("findings")
    findings.mkdir(exist_ok=True)
    log = corpus.with_name("last.log")
    flags = [*LIMITS, f"-artifact_prefix={findings}/", "-print_final_stats=1"]
    command = [str(program_of(target)), str(corpus), *flags]
    before, end = cpu_seconds(), time.monotonic() + seconds
    with log.open("w") as file:
        while (left := round(end - time.monotonic())) > 0:
            known = set(findings.iterdir())
            subprocess.run([*command, f"-max_total_time={left}"], stdout=file, stderr=file, check=False)
            if set(findings.iterdir()) == known:
                break
    text = log.read_text(errors="replace")
    inputs = sum(map(int, re.findall(r"number_of_executed_units: (\d+)", text)))
    edges = max(map(int, re.findall(r" cov: (\d+)", text)), default=0)
    line = f"{target}: {(cpu_seconds() - before) / 60:.1f} CPU minutes, {inputs} inputs, {edges} edges"
    with (FOLDER / "tally.txt").open("a") as tally:
        print(line, file=tally)
    print(line if inputs else f"{target}: the fuzzer did not run; see {log}", flush=True)
    return replay(target, findings) and inputs > 0


def replay(target: str, findings: Path) -> bool:
    """Names one input for each kind of failure. Findings that no longer fail join the corpus."""
    kinds: dict[str, Path] = {}
    for finding in sorted(findings.iterdir(), key=lambda file: file.stat().st_size):
        command = [str(program_of(target)), *LIMITS, f"-artifact_prefix={findings}/", str(finding)]
        result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if result.returncode == 0:
            finding.rename(findings.with_name("corpus") / finding.name)
        else:
            causes = re.findall(r"^SUMMARY: (.*)|(Assertion .*)", result.stderr, re.MULTILINE)
            kinds.setdefault("".join(causes[0]) if causes else "no summary", finding)
    for kind, finding in kinds.items():
        print(f"  {kind}\n    {program_of(target)} {finding}", flush=True)
    return not kinds


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"of {', '.join(SEEDERS)}; default all")
    parser.add_argument("--seconds", type=int, default=900, help="for each target (default 900)")
    arguments = parser.parse_args()
    if unknown := set(arguments.targets) - set(SEEDERS):
        parser.error(f"there is no target {unknown.pop()!r}")
    if arguments.seconds < 1:
        parser.error("--seconds must be at least 1")
    clean = [fuzz(target, arguments.seconds) for target in arguments.targets or SEEDERS]
    sys.exit(0 if all(clean) else "the fuzzers found failures")


if __name__ == "__main__":
    main()
