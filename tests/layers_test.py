"""Includes point one way, in the engine and in the command."""

import re
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENGINE = ROOT / "sanitizer"
COMMAND = ROOT / "tools/gpucheck"

# From the bottom up. A file belongs to the first that its path starts with.
IN_ENGINE = ["base", "probes", "model", "products", "findings", "events", "policy", "checks", ""]
ENGINE_LAYERS = ["protocol", *(f"engine/{name}" for name in IN_ENGINE), "backend", "intercept", "process"]
COMMAND_LAYERS = ["protocol", "base", "collect", "symbolize", "triage", "render", "run", "doctor", "cli"]

# The doctor's probe is a program of its own, which loads the driver and the tracer as the engine does.
FOR_PROBE = {"backend/cuda/embedded.hpp", "backend/cuda/tracer_library.hpp"}


def includes_below(folder):
    """Each source's path in `folder`, with each header that it includes."""
    sources = [path for path in sorted(folder.rglob("*")) if path.suffix in {".cpp", ".hpp", ".cu"}]
    pattern = re.compile(r'^#include ["<](.*)[">]', re.MULTILINE)
    return [(str(path.relative_to(folder)), name) for path in sources for name in pattern.findall(path.read_text())]


def height(path, layers):
    return next(number for number, layer in enumerate(layers) if path.startswith(layer))


class Layers(unittest.TestCase):
    def check_layers(self, folder, layers, allowed=lambda source, header: False):
        own = [pair for pair in includes_below(folder) if (ENGINE / pair[1]).exists() or (folder / pair[1]).exists()]
        self.assertGreater(len(own), 100)
        for source, header in own:
            with self.subTest(f"{source} includes {header}"):
                self.assertTrue(allowed(source, header) or height(header, layers) <= height(source, layers))

    def test_the_engine(self):
        self.check_layers(ENGINE, ENGINE_LAYERS)

    def test_the_command(self):
        self.check_layers(COMMAND, COMMAND_LAYERS, lambda source, header: "/probe/" in source and header in FOR_PROBE)

    def test_only_the_cuda_folders_include_cuda(self):
        pairs = includes_below(ENGINE)
        folders = {str(Path(source).parent) for source, header in pairs if re.match(r"cu(da|blas)|sanitizer", header)}
        self.assertEqual(folders, {"backend/cuda", "intercept/cuda"})

    def test_a_check_keeps_to_its_folder(self):
        for source, header in includes_below(ENGINE):
            with self.subTest(f"{source} includes {header}"):
                if re.match(r"engine/checks/\w+/", header):
                    self.assertEqual(Path(source).parent, Path(header).parent)
                if source.startswith("engine/checks/") and header.startswith("engine/policy/"):
                    self.assertEqual(header, "engine/policy/budget.hpp")


unittest.main()
