"""An IPython kernel that shows gpucheck's findings under the cell that caused them, and adds the %gpucheck magic."""

import ctypes
import linecache
import os
import re
import sys
import threading
import time
from pathlib import Path
from typing import Any

from ipykernel.compiler import get_tmp_directory
from ipykernel.kernelapp import IPKernelApp

ANSWER_SECONDS = 10
COUNTER_SLOT = 16  # of gpucheck_api in gpucheck.h
CELL_PLACE = re.compile(r"\S*ipykernel_\d+/(\d+\.py):(\d+)")


class Findings:
    def __init__(self, shell: Any) -> None:
        self.shell = shell
        self.folder = Path(os.environ["GPUCHECK_JOURNAL"])
        self.lock = threading.Lock()
        table = (ctypes.c_size_t * (COUNTER_SLOT + 1)).in_dll(ctypes.CDLL(None), "gpucheck_api_table")
        self.counter = ctypes.CFUNCTYPE(ctypes.c_uint64, ctypes.c_char_p)(table[COUNTER_SLOT])

    def ask(self, question: str) -> str:
        self.counter(b"errors")  # makes the engine judge the checks that have finished
        answer = self.folder / "answer"
        if not answer.exists():  # or else it came too late for the last question, and is shown now
            (self.folder / "question").write_text(question + "\n")
        deadline = time.monotonic() + ANSWER_SECONDS
        while not answer.exists():
            if time.monotonic() > deadline:
                raise TimeoutError("the command does not answer")
            time.sleep(0.002)
        text = answer.read_text(errors="replace")
        answer.unlink()
        return text

    def name_cell(self, line: str) -> str:
        """Cells have file names but no files, so the command can neither name nor quote them."""
        place = CELL_PLACE.search(line)
        path = os.path.join(get_tmp_directory(), place[1]) if place else ""
        number = getattr(self.shell.compile, "_filename_map", {}).get(path)  # IPython 8.5 has no public way
        if not place or number is None:
            return line
        line = line.replace(place[0], f"Cell In[{number}], line {place[2]}")
        if line.startswith("    #0 ") and not os.path.exists(path):
            line += f"       {place[2]} | {linecache.getline(path, int(place[2])).strip()}\n"
        return line

    def show(self, question: str) -> bool:
        with self.lock:
            try:
                text = "".join(map(self.name_cell, self.ask(question).splitlines(keepends=True)))
            except OSError as error:
                print(f"gpucheck: findings cannot be shown here: {error}", file=sys.stderr, flush=True)
                return False
            if text:
                print(text, end="", file=sys.stdout if question == "summary" else sys.stderr, flush=True)
            return True

    def follow(self) -> None:
        """A cell may train for hours, and the device may still be working after it ends."""
        while True:
            time.sleep(1 if self.show("new") else 60)

    def after_cell(self, _result: object) -> None:
        self.show("cell")

    def summary(self, _line: str) -> None:
        """Shows gpucheck's findings so far, and what it has checked."""
        self.show("summary")


def main() -> None:
    application = IPKernelApp.instance()
    application.initialize()
    findings = Findings(application.shell)
    application.shell.events.register("post_run_cell", findings.after_cell)
    application.shell.register_magic_function(findings.summary, magic_name="gpucheck")
    threading.Thread(target=findings.follow, name="gpucheck", daemon=True).start()
    application.start()


if __name__ == "__main__":
    sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
    main()
