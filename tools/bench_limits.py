"""Measures `inlay run` on very large graphs, and on files past the limits, in 4 GiB of address space."""

import argparse
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tools.extreme_models import LARGE, PAST_THE_LIMITS
from tools.paths import BUILD


@dataclass(frozen=True)
class Outcome:
    status: int
    message: str
    cpu_seconds: float
    peak_megabytes: float

    def __str__(self) -> str:
        return f"{self.cpu_seconds:.2f} s, {self.peak_megabytes:.0f} MB"


def run_capped(program: Path, content: bytes, most_seconds: int = 120) -> Outcome:
    # GNU time forks the program itself, so none of Python's memory counts towards its peak.
    caps = ["prlimit", f"--as={4 << 30}", f"--cpu={most_seconds}", "time", "--quiet", "--format=%U %S %M"]
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(content)
        command = [*caps, str(program), "run", "--make-up-inputs", file.name]
        result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    message, _, usage = result.stderr.strip().rpartition("\n")
    user, system, kilobytes = map(float, usage.split())
    return Outcome(result.returncode, message, user + system, kilobytes * 1024 / 1e6)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench limits", description=__doc__)
    parser.add_argument("names", nargs="*", help="parts of the cases' names; default all")
    parser.add_argument("--inlay", type=Path, default=BUILD / "inlay", help="the program to measure")
    arguments = parser.parse_args()

    def chosen(name: str) -> bool:
        return any(part in name for part in arguments.names or [""])

    def shown(outcome: Outcome, status: int, words: str = "") -> str:
        expected = outcome.status == status and words in outcome.message
        return str(outcome) if expected else f"FAILED with status {outcome.status}: {outcome.message[-200:]}"

    print("| Graph | 10,000 nodes | 100,000 nodes |\n|---|---|---|")
    for name in filter(chosen, LARGE):
        sizes = (shown(run_capped(arguments.inlay, LARGE[name](count)), 0) for count in (10_000, 100_000))
        print(f"| {name} | {' | '.join(sizes)} |", flush=True)
    print("\n| Past the limits | File | Refused after |\n|---|---|---|")
    for name in filter(chosen, PAST_THE_LIMITS):
        make, words = PAST_THE_LIMITS[name]
        content = make()
        print(f"| {name} | {len(content):,} B | {shown(run_capped(arguments.inlay, content), 1, words)} |")


if __name__ == "__main__":
    main()
