"""SARIF against its schema."""

import json
import os
from pathlib import Path

import jsonschema
from sandbox import Sandbox, advice, finding, frame


class Schema(Sandbox):
    def validate(self, results):
        schema = json.loads(Path(os.environ["SARIF_SCHEMA"]).read_text(encoding="utf-8-sig"))
        jsonschema.validate(self.saved("r.sarif"), schema, format_checker=jsonschema.FormatChecker())
        self.assertEqual(len(self.saved("r.sarif")["runs"][0]["results"]), results)

    def test_a_run_without_findings(self):
        self.gpucheck("--sarif=r.sarif", "true")
        self.validate(0)

    def test_findings_of_every_shape(self):
        self.check("--json=base.json", "fault")
        here = [frame(1, file=self.write("a b/ü.py", "x = 1\n"))]
        sites = [{"text": "1 GiB", "stack": here}] * 2 + [{"text": "the rest"}]
        self.check(
            "--sarif=r.sarif --baseline=base.json",
            "fault",
            finding(1, stack=here, allocated_at=here, freed_at=[frame(0, file="<stdin>")], sites=sites),
            finding(2, "leak", "warning", stack=[{"offset": 7}]),
            finding(3, "cuda-error", kernel={"name": "</script>", "offset": 16}) | {"stack": []},
            finding(4, "bad-free") | {"stack": []},
            {"type": "usage", "advice": [advice(5, 1, 0.1)]},
            {"type": "note", "text": "A gap."},
        )
        self.validate(6)
