import importlib.util
import os
import subprocess
import sys
import tempfile
import unittest
import unittest.mock

from checked import ENVIRONMENT, GPUCHECK


class Installing(unittest.TestCase):
    def test_a_missing_python_is_named(self):
        ended = subprocess.run([GPUCHECK, "install-kernel", "/no/python"], capture_output=True, text=True)
        self.assertEqual(ended.returncode, 127)
        self.assertIn("cannot run '/no/python'", ended.stderr)


@unittest.skipUnless(importlib.util.find_spec("ipykernel"), "there is no ipykernel")
class Notebook(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        from jupyter_client.manager import start_new_kernel

        home = tempfile.TemporaryDirectory()
        cls.addClassCleanup(home.cleanup)
        folders = {name: home.name for name in ("JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")}
        with unittest.mock.patch.dict(os.environ, ENVIRONMENT | folders):
            subprocess.run([GPUCHECK, "install-kernel", sys.executable], check=True, capture_output=True)
            (name,) = os.listdir(os.path.join(home.name, "kernels"))
            cls.manager, cls.client = start_new_kernel(kernel_name=name, stderr=subprocess.DEVNULL)
        cls.addClassCleanup(cls.manager.shutdown_kernel)
        cls.addClassCleanup(cls.client.stop_channels)
        cls.client.execute_interactive("import time; from emulated import Buffer", timeout=120)

    def run_cell(self, code, on_text=lambda text: None):
        texts = []

        def on_output(message):
            texts.append(message["content"].get("text", ""))
            on_text("".join(texts))

        # Or else the cells that follow an interrupted one are dropped for a moment.
        reply = self.client.execute_interactive(code, output_hook=on_output, timeout=30, stop_on_error=False)["content"]
        return reply, "".join(texts)

    def test_a_finding_is_shown_under_its_cell_each_time(self):
        made, text = self.run_cell("pass\nbuffer = Buffer()")
        self.assertEqual(text, "")
        used, text = self.run_cell("pass\npass\nbuffer.download()")
        self.assertEqual(text.count("warning[uninit-download]"), 1, text)
        self.assertIn(f"<module> Cell In[{used['execution_count']}], line 3\n", text)
        self.assertIn(f"<module> Cell In[{made['execution_count']}], line 2\n", text)
        self.assertEqual(self.run_cell("print('mended')")[1], "mended\n")
        self.assertEqual(self.run_cell("pass\npass\nbuffer.download()")[1].count("warning[uninit-download]"), 1)

    def test_the_line_is_quoted_and_the_summary_names_it(self):
        reply, text = self.run_cell("import emulated\nemulated.api.freeing(Buffer().address, None)")
        self.assertIn("2 | emulated.api.freeing(Buffer().address, None)\n", text)
        summary = self.run_cell("%gpucheck")[1]
        self.assertIn(f"error[bad-free] at Cell In[{reply['execution_count']}], line 2", summary)
        self.assertIn("Devices:     emulated", summary)

    def test_a_cell_shows_findings_while_it_runs_and_can_be_interrupted(self):
        waiting = [True]

        def interrupt(text):
            if "uninit-download" in text and waiting:
                waiting.clear()
                self.manager.interrupt_kernel()

        reply, text = self.run_cell("Buffer().download()\nwhile True: time.sleep(0.01)", interrupt)
        self.assertEqual(reply["ename"], "KeyboardInterrupt")
        self.assertEqual(text.count("warning[uninit-download]"), 1, text)
