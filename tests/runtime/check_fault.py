"""Runs a self-describing faulty program, then its fixed twin, through the gpucheck command.

The source says what must happen:

    // expect: CHECK...   these checks fire, and no other; with none, the program must fail by itself
    // says: TEXT         the output holds this text
    // <- here            each such line is in a finding's stack, or is named by the program's own error

With the argument --fixed the program must succeed with no finding.
"""

import json
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass
class Run:
    status: int
    output: str
    findings: list[dict[str, Any]]


def run(gpucheck: str, *command: str) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        done = subprocess.run(
            [gpucheck, "--json", str(report), "--fail-on", "advice", "--", *command],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=120,
            check=False,
        )
        print(done.stdout)
        return Run(done.returncode, done.stdout, json.loads(report.read_text())["findings"])


def complaints(source: Path, faulty: Run, fixed: Run) -> list[str]:
    text = source.read_text()
    expected = set(" ".join(re.findall(r"^// expect:(.*)", text, re.MULTILINE)).split())
    marked = [number for number, line in enumerate(text.splitlines(), 1) if line.endswith("// <- here")]
    found = {finding["check"] for finding in faulty.findings}
    blamed = {
        frame.get("line")
        for finding in faulty.findings
        for frame in finding["stack"]
        if Path(frame.get("file") or "").name == source.name
    }
    if not expected:
        blamed = {int(line) for line in re.findall(rf"{re.escape(source.name)}:(\d+)", faulty.output)}

    wrong = [f"line {line} was not blamed" for line in marked if line not in blamed]
    wrong += [
        f"the output lacks {words!r}"
        for words in re.findall(r"^// says: (.*)", text, re.MULTILINE)
        if words not in faulty.output
    ]
    if re.search(r"#0 .*runtime/(core|cpu|cuda|include|nn)/", faulty.output):
        wrong.append("a stack begins inside the runtime")
    if not marked:
        wrong.append("no line is marked")
    if found != expected:
        wrong.append(f"expected {sorted(expected)}, but found {sorted(found)}")
    if faulty.status == 0:
        wrong.append("the faulty program passed")
    if fixed.status != 0 or fixed.findings:
        wrong.append(f"the fixed twin ended with status {fixed.status} and {len(fixed.findings)} findings")
    return wrong


def main() -> int:
    gpucheck, source, program = sys.argv[1:]
    wrong = complaints(Path(source), run(gpucheck, program), run(gpucheck, program, "--fixed"))
    for complaint in wrong:
        print(f"{source}: {complaint}")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
