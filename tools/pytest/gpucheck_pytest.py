"""A pytest plugin. Under gpucheck, a finding fails the test that caused it; without gpucheck, it does nothing."""

from __future__ import annotations

import ctypes
import json
import os
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any

import pytest

TEST_SLOT = 21  # of gpucheck_api in gpucheck.h
MAX_ID_LENGTH = 4096  # a parameter can be a whole file


def engines_test_function() -> Callable[[bytes | None], None] | None:
    try:
        table = (ctypes.c_size_t * (TEST_SLOT + 1)).in_dll(ctypes.CDLL(None), "gpucheck_api_table")
    except ValueError:
        return None
    if table[0] < ctypes.sizeof(table):
        raise pytest.UsageError("this gpucheck is older than its pytest plugin: update it, or pass -p no:gpucheck")
    return ctypes.CFUNCTYPE(None, ctypes.c_char_p)(table[TEST_SLOT])


class FindingsFailTests:
    def __init__(self, set_test: Callable[[bytes | None], None], findings: Path) -> None:
        self.set_test = set_test
        self.findings = findings
        self.bytes_read = 0

    def run_phase(self, item: pytest.Item) -> Generator[None, None, None]:
        """Each of set-up, call and tear-down is checked by itself, so that a fixture's fault is an error of its own."""
        self.read_new()  # What is there came too late for its test, and must not fail a later one of the same id.
        self.set_test(id_of(item).encode())
        os.environ["GPUCHECK_TEST"] = id_of(item)  # for the processes that it starts
        yield
        os.environ.pop("GPUCHECK_TEST", None)
        self.set_test(None)

    def read_new(self) -> list[dict[str, str]]:
        if not self.findings.exists():
            return []
        with self.findings.open("rb") as file:
            file.seek(self.bytes_read)
            lines = [line for line in file if line.endswith(b"\n")]  # The command may be writing another worker's.
        self.bytes_read += sum(map(len, lines))
        return [json.loads(line) for line in lines]

    @pytest.hookimpl(hookwrapper=True)  # type: ignore[misc]
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        yield from self.run_phase(item)

    @pytest.hookimpl(hookwrapper=True)  # type: ignore[misc]
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        yield from self.run_phase(item)

    @pytest.hookimpl(hookwrapper=True)  # type: ignore[misc]
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, None, None]:
        yield from self.run_phase(item)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)  # type: ignore[misc]
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        text = "".join(finding["text"] for finding in self.read_new() if finding["test"] == id_of(item))
        # As if the test had raised it, so that xfail and the plugins that rerun tests work as ever.
        if text and (call.excinfo is None or call.excinfo.errisinstance(pytest.skip.Exception)):
            call.excinfo = pytest.CallInfo.from_call(lambda: pytest.fail(text, pytrace=False), call.when).excinfo
        report = (yield).get_result()
        if text and text.partition("\n")[0] not in report.longreprtext and hasattr(report.longrepr, "addsection"):
            report.longrepr.addsection("gpucheck", text)


def id_of(item: pytest.Item) -> str:
    """As much of it as C and the environment can carry."""
    return str(item.nodeid).encode(errors="replace").decode().replace("\0", "")[:MAX_ID_LENGTH]


def pytest_configure(config: pytest.Config) -> None:
    folder = os.environ.get("GPUCHECK_JOURNAL")
    if folder and (set_test := engines_test_function()):
        config.pluginmanager.register(FindingsFailTests(set_test, Path(folder, "test-findings")))
