"""Takes tables as people save them through the tabular example. Usage: tables_test.py TABULAR"""

import json
import os
import struct
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

TABULAR = Path(sys.argv[1]).resolve()
RELEASED = Path(__file__).resolve().parents[1] / "released/7c37096"


class Tables(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)

    def tabular(self, table, *words, status=0, name="t.csv"):
        """Returns what it printed: its results, or on failure its complaint."""
        (self.folder / name).write_bytes(table if isinstance(table, bytes) else table.encode())
        command = [TABULAR, name, "--device", "cpu", *words]
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        done = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, timeout=300)
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        self.remarks = done.stderr.decode()
        return (done.stdout if status == 0 else done.stderr).decode()

    def test_units_change_no_prediction(self):
        def predictions(row):
            table = "rate;town;price\n" + "".join(row(n, "AB"[n % 2], 81 + 3 * n) + "\n" for n in range(40))
            printed = self.tabular(table, "--target", "price", "--validation", "0", "--batch", "8")
            self.assertEqual([line for line in printed.splitlines() if "as labels" in line], [named])
            return self.tabular(table).split()[1:]

        named = 'column "town" is read as labels'
        plain = predictions("{};{};{}000".format)
        self.assertAlmostEqual(float(plain[20]), 141000, delta=7000)
        self.assertEqual(predictions("{}%;{};${}000".format), plain)
        self.assertEqual(predictions("{} %;{};{}.000 €".format), plain)

    def test_an_empty_row_gets_an_empty_line_but_is_not_learnt(self):
        printed = self.tabular("x,z,y\n" + "1,0,low\n,,\n9,0,high\n" * 10, "--target", "y", "--validation", "0")
        self.assertIn("20 training rows, 0 validation rows, 0 left out", printed)
        self.assertIn('column "y" is read as labels', printed)
        self.assertEqual(self.tabular("x,z\n1,0\n,\n9,0\n\n1,0\n,\n"), "prediction\nlow\n\nhigh\nlow\n")

    def test_a_constant_column_and_a_row_of_dashes_are_pointed_out(self):
        self.tabular("x,z,y\n-,-,\n" + "1,2,low\n9,8,high\n" * 10, "--target", "y")
        self.assertIn("t.csv:2: every value is missing", self.remarks)
        self.tabular("x,z,seen,y\n" + "1,2,yes,low\n9,8,yes,high\n" * 10, "--target", "y")
        self.assertIn('column "seen" is the same in every row', self.remarks)
        self.assertEqual(self.tabular("x,z,cost\n-,-,$\n9,8,1\n").split()[2:], ["high"])
        self.assertIn("t.csv:2: every value that the model uses is missing", self.remarks)

    def test_no_formula_or_control_code_gets_out(self):
        table = "x\x1b[2J,y\n" + "Øl,=1+1\nvin,\x9b31m\n" * 10
        printed = self.tabular(table, "--target", "y", "--model", "m\a")
        self.assertIn('column "x\\x1b[2J" is read as labels', printed)
        self.assertIn("saved m\\x07", printed)
        self.assertEqual(self.tabular("x\x1b[2J\nøL\nVIN\n", "--model", "m\a"), "prediction\n'=1+1\n\\xc2\\x9b31m\n")
        complaint = self.tabular("x", "--model", "t\x1b.csv", name="t\x1b.csv", status=1)
        self.assertIn("t\\x1b.csv: it is truncated", complaint)

    def test_a_stray_byte_is_named_and_nothing_is_saved(self):
        complaint = self.tabular("x,y\ngrün,1\n".encode() + b"caf\xe9,2\n", "--target", "y", status=1)
        self.assertIn('t.csv:3: the byte "\\xe9" is not UTF-8', complaint)
        self.assertEqual([path.name for path in self.folder.iterdir()], ["t.csv"])

    def test_a_released_model_keeps_labels_that_would_now_be_numbers_or_one_label(self):
        """Its three towns are renamed, in the model and in the table, which must change no prediction."""
        stored = (RELEASED / "houses.safetensors").read_bytes()
        (length,) = struct.unpack_from("<Q", stored)
        expected = [float(line) for line in (RELEASED / "predictions.csv").read_text().split()[1:]]
        for names in ("$5", "$5.0", "12%"), ("Ø", "ø", "Æ"):
            header, table = json.loads(stored[8 : 8 + length]), (RELEASED / "houses.csv").read_text()
            metadata = header["__metadata__"]
            for town, name in zip(("Harbour", "North", "South"), names):
                metadata["table_encoding"] = metadata["table_encoding"].replace(town, name)
                table = table.replace(town, name)
            text = json.dumps(header).encode()
            (self.folder / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + stored[8 + length :])
            predictions = self.tabular(table).split()[1:]
            self.assertEqual(len(predictions), len(expected))
            for now, then in zip(predictions, expected):
                self.assertAlmostEqual(float(now), then, delta=1e-5 * then)


unittest.main(argv=sys.argv[:1], verbosity=2)
