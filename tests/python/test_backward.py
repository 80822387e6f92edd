import importlib.util
import unittest

from checked import Run


@unittest.skipUnless(importlib.util.find_spec("torch"), "there is no torch")
class Backward(unittest.TestCase):
    def test_a_worker_leads_to_the_pending_call(self):
        # PyTorch starts its workers only for a GPU, so these threads stand in for one, and for a bystander.
        run = Run("""
            import ctypes, threading, torch
            from emulated import Buffer
            def work(name, buffer):
                ctypes.CDLL(None).prctl(15, name, 0, 0, 0)
                buffer.download()  # work
            def hook(gradient):
                for name in (b"pt_autograd_0", b"loader"):
                    thread = threading.Thread(target=work, args=[name, buffer])
                    thread.start()
                    thread.join()
            buffer = Buffer()
            weights = torch.ones(3, requires_grad=True)
            weights.register_hook(hook)
            weights.sum().backward()  # first
            weights.sum().backward()  # second
        """)
        stacks = [run.marks(finding["stack"]) for finding in run.findings]
        self.assertEqual(stacks, [["work", "first"], ["work"], ["work", "second"]], run.stderr)

    def test_an_error_in_the_backward_pass_is_still_raised(self):
        run = Run("""
            import torch
            from emulated import Buffer
            kept = Buffer()
            loss = torch.ones(3, requires_grad=True).exp().sum()
            loss.backward()
            try:
                loss.backward()
            except RuntimeError as error:
                print(error)
        """)
        self.assertIn("a second time", run.stdout, run.stderr)
