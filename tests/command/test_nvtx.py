"""Ranges from a client that first asks whether its domain is enabled."""

from sandbox import FIXTURES, EngineSandbox

PROGRAM = f"""
client = ctypes.CDLL({str(FIXTURES / "libnvtx_client.so")!r})
client.push(b"step")
work.accumulate()
client.pop()
work.last_value(512)
print("schema", client.register_schema())
"""


class EnabledDomains(EngineSandbox):
    def output_with(self, **variables):
        self.environment |= variables
        self.assertEqual(self.gpucheck("--json=r.json", *self.program(PROGRAM)), 1, self.err)
        self.assertEqual([each.get("ranges") for each in self.saved()["findings"]], [["step"], None])
        return set(self.out.splitlines())

    def test_alone(self):
        self.assertEqual(self.output_with(), {"schema 0"})

    def test_before_a_tool_that_wants_no_domain(self):
        tool = str(FIXTURES / "libnvtx_tool.so")
        self.assertEqual(self.output_with(NVTX_INJECTION64_PATH=tool), {"pushed", "schema 42"})

    def test_before_a_tool_whose_extensions_fail(self):
        tool = str(FIXTURES / "libnvtx_tool.so")
        self.assertEqual(self.output_with(NVTX_INJECTION64_PATH=tool, TOOL_FAILS="1"), {"pushed", "schema 0"})
