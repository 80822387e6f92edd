"""The command's includes point one way, and reach only the tables of the engine."""

import re
import unittest
from pathlib import Path

COMMAND = Path(__file__).resolve().parents[2] / "tools/gpucheck"
LAYERS = ["base", "collect", "symbolize", "triage", "render", "run", "doctor", "cli"]
# The doctor's probe is a program of its own, which loads the driver and the tracer as the engine does.
FOR_PROBE = {"backend/cuda/embedded.hpp", "backend/cuda/tracer_library.hpp"}


class Layers(unittest.TestCase):
    def test_no_include_points_up(self):
        sources = sorted(COMMAND.rglob("*.[ch]pp"))
        self.assertEqual({source.relative_to(COMMAND).parts[0] for source in sources}, set(LAYERS))
        for source in sources:
            below = LAYERS[: LAYERS.index(source.relative_to(COMMAND).parts[0]) + 1]
            allowed = FOR_PROBE if source.parent.name == "probe" else set()
            for header in re.findall(r'^#include "(\w+/.*)"', source.read_text(), re.MULTILINE):
                is_below = header.split("/")[0] in [*below, "protocol"]
                self.assertTrue(is_below or header in allowed, f"{source} includes {header}")
