"""Runs the examples as a user would, on the best device there is.

Usage: examples_test.py BIN [WRAPPER...], where a wrapper such as gpucheck goes before each command.
"""

import math
import random
import re
import struct
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

BIN = Path(sys.argv[1]).resolve()
WRAPPER = sys.argv[2:]
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")


def last_number(label: str, output: str) -> float:
    return float(re.findall(rf"{label} ([0-9.]+)", output)[-1])


class Examples(unittest.TestCase):
    def setUp(self) -> None:
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)
        self.random = random.Random(1)

    def example(self, name: str, *words: str, status: int = 0, strict: bool = False) -> str:
        """Returns what it printed: its results, or on failure its complaint."""
        command = [*WRAPPER, *(["--strict"] if strict and WRAPPER else []), str(BIN / name), *words]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=300, check=False)
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        return done.stdout if status == 0 else done.stderr

    def write_stripes(self, part: str, count: int, classes: int = 4) -> None:
        """Noisy images in MNIST's format, in which the label says which band is bright."""
        labels = [index % classes for index in range(count)]
        pixels = bytes(
            self.random.randrange(100) + 150 * (at // 196 == label) for label in labels for at in range(28 * 28)
        )
        (self.folder / f"{part}-images-idx3-ubyte").write_bytes(struct.pack(">4I", 0x803, count, 28, 28) + pixels)
        (self.folder / f"{part}-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 0x801, count) + bytes(labels))

    @unittest.skipUnless(FASHION_MNIST.is_dir(), "dataset-fashion-mnist is not installed")
    def test_mlp_reaches_85_percent_on_fashion_mnist(self) -> None:
        self.assertGreaterEqual(last_number("test accuracy", self.example("mlp")), 85)

    def test_lenet_learns_and_resumes(self) -> None:
        self.write_stripes("train", 100)
        self.write_stripes("t10k", 20)
        words = ("lenet", "--data", ".", "--batch", "8")
        unbroken = self.example(*words, "--epochs", "2")
        self.assertEqual(last_number("test accuracy", unbroken), 100)
        self.example(*words, "--epochs", "1", "--checkpoint", "saved")
        resumed = self.example(*words, "--epochs", "2", "--checkpoint", "saved")
        self.assertIn("resuming after epoch 1", resumed)
        self.assertEqual(last_number("2/2  loss", resumed), last_number("2/2  loss", unbroken))

    def test_resnet_learns(self) -> None:
        self.write_stripes("train", 8)
        self.write_stripes("t10k", 4)
        output = self.example("resnet", "--data", ".", "--batch", "4", "--epochs", "5", strict=True)
        self.assertLess(last_number("5/5  loss", output), last_number("1/5  loss", output) / 2)

    def test_lstm_and_gpt_learn_a_text_and_write_it(self) -> None:
        line = "the blue fjörd, the red fox.\n"  # What follows "the " depends on what came before it.
        (self.folder / "text").write_text(line * 60, encoding="utf-8")
        small = ("--width", "32", "--layers", "1", "--context", "16", "--batch", "8", "--learning-rate", "0.02")
        for words in (("lstm", "--stream"), ("gpt", "--precision", "tf32")):
            with self.subTest(words):
                output = self.example(*words, "text", *small, "--sample", "50", "--temperature", "0", strict=True)
                self.assertTrue(output.endswith(line * 2 + "\n"), output)

    def test_bad_text_is_named(self) -> None:
        self.assertIn("text: No such file", self.example("gpt", "text", status=1))
        (self.folder / "text").write_text("short")
        self.assertIn("text has 5 characters", self.example("lstm", "text", status=1))
        (self.folder / "text").write_text("long enough " * 5)
        self.assertIn("4 heads cannot share a width of 30", self.example("gpt", "text", "--width", "30", status=1))

    def test_bad_input_is_named(self) -> None:
        self.assertIn("has no train-", self.example("mlp", "--data", ".", status=1))
        self.write_stripes("train", 12, classes=11)
        self.write_stripes("t10k", 4)
        self.assertIn("train-labels-idx1-ubyte has the label 10", self.example("mlp", "--data", ".", status=1))
        self.assertIn("--epochs", self.example("mlp", "--epochs", "-1", status=2))

    def test_listnet_ranks_unseen_queries(self) -> None:
        for name in ("train.txt", "test.txt"):
            lines = []
            for query in range(100):
                for _ in range(self.random.randrange(5, 90)):
                    a, b, noise = (self.random.random() for _ in range(3))
                    lines.append(f"{int(5 * a * (1 - b))} qid:{query} 1:{a * 1000:.1f} 2:{b:.4f} 3:{noise:.4f}\n")
            (self.folder / name).write_text("".join(lines))
        self.assertGreater(last_number("NDCG@10", self.example("listnet", "train.txt", "--test", "test.txt")), 0.95)

    def test_tabular_predicts_labels_in_a_second_run(self) -> None:
        rows = ["Pets", "", "weight;sound;kind"]
        for index in range(200):
            weight, sound = self.random.uniform(1, 40), self.random.choice(["purr", "bark"])
            kind = "cat" if sound == "purr" else "dog, big" if weight > 20 else "dog, small"
            rows.append(f"{'' if index % 50 == 0 else f'{weight:.1f}'.replace('.', ',')};{sound};{kind}")
        (self.folder / "pets.csv").write_text("\r\n".join(rows), encoding="utf-8-sig")
        (self.folder / "new.csv").write_text("sound,weight\nbark,35.5\npurr,\nbark,3\n")
        self.assertGreater(last_number("accuracy", self.example("tabular", "pets.csv", "--target", "kind")), 90)
        self.assertEqual(self.example("tabular", "new.csv"), 'prediction\n"dog, big"\ncat\n"dog, small"\n')

    def test_tabular_predicts_amounts_with_dropout_off(self) -> None:
        rows = "".join(f"{area},{50000 + 2000 * area}\n" for area in range(30, 230))
        (self.folder / "houses.csv").write_text("area,price\n" + rows)
        (self.folder / "new.csv").write_text("area\n100\n100\n")
        training = ("tabular", "houses.csv", "--target", "price")
        self.assertIn("is not a model", self.example(*training, "--model", "houses.csv", status=1))
        self.example(*training)
        first, second = map(float, self.example("tabular", "new.csv").split()[1:])
        self.assertEqual(first, second)
        self.assertTrue(math.isclose(first, 250000, rel_tol=0.05), first)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1], verbosity=2)
