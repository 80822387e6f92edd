"""One fault in a kernel is one finding, however many places launch it."""

import json

from sandbox import EXIT, Sandbox, finding, frame

PROGRAM = "/app/blend"


def host(line, function="main"):
    return frame(line, function, "/app/blend.cu") | {"module": PROGRAM, "offset": 16 * line}


def device(line, function="blend", file="/app/blend.cu"):
    return frame(line, function, file) | {"device": True}


IN_BLEND = (device(12),)


def fault(launch_line, on_device=IN_BLEND, kernel="blend", through=(), allocation_line=17, **more):
    """As main would cause it, by way of a wrapper."""
    stack = [*on_device, {"module": "/lib/libcudart.so.13"}, *through, host(20, "run"), host(launch_line)]
    facts = {"message": "a kernel read memory that was never written", "allocated_at": [host(allocation_line)]} | more
    return finding(stack=stack, kernel={"name": kernel}, **facts)


SIX = [fault(line) for line in range(21, 27)]


class LaunchSites(Sandbox):
    def merge(self, *findings, flags=""):
        """Passes symbolized findings through `gpucheck report`, and returns those of its report."""
        self.check("", EXIT)
        self.write("in.json", json.dumps(self.saved() | {"findings": findings}))
        self.status = self.gpucheck("report", "in.json", "--json=out.json", *flags.split())
        return self.saved("out.json")["findings"]

    def launch_lines(self, folded):
        return [site["stack"][-1]["line"] for site in folded["launch_sites"]]

    def test_six_launches_of_one_line_are_one_finding(self):
        (folded,) = self.merge(*SIX, flags="--html=r.html --sarif=r.sarif")
        self.assertEqual((folded["count"], self.launch_lines(folded)), (6, list(range(21, 27))))
        self.assertEqual(self.saved("out.json")["coverage"]["errors"], 1)
        places = "launches from 6 places: " + ", ".join(f"/app/blend.cu:{line}" for line in range(21, 27))
        (result,) = self.saved("r.sarif")["runs"][0]["results"]
        for text in (self.out, (self.root / "r.html").read_text(), result["message"]["text"]):
            self.assertIn(places, text)

    def test_variants_of_the_same_fault(self):
        no_lines = [{"function": "blend", "module": "blend", "offset": offset, "device": True} for offset in (16, 32)]
        helper = (device(5, "load"), device(12))
        for name, pair in {
            "no line information": (fault(21, no_lines[:1]), fault(22, no_lines[1:])),
            "an inlined helper": (fault(21, helper), fault(22, helper)),
            "a template": (fault(21, kernel="void blend<8>(float*)"), fault(22, kernel="void blend<16>(float*)")),
            "other sizes": (fault(21, message="a kernel read 1 byte"), fault(22, message="a kernel read 8 bytes")),
            "a graph and a stream": (fault(21, captured_at=[host(19)]), fault(22)),
        }.items():
            self.assertEqual([each["count"] for each in self.merge(*pair)], [2], name)

    def test_other_faults_stay_apart(self):
        for name, other in {
            "line": fault(22, [device(13)]),
            "kernel": fault(22, kernel="mix"),
            "access": fault(22, message="a kernel updated memory that was never written"),
            "check": fault(22, check="out-of-bounds"),
            "buffer": fault(22, allocation_line=18),
        }.items():
            self.assertEqual(len(self.merge(fault(21), other)), 2, name)

    def test_where_the_caller_is_at_fault_each_call_is_a_finding(self):
        nameless = [{"function": "sgemm_128", "module": "sgemm_128", "device": True}]
        in_cub = device(99, "each", "/usr/local/cuda/include/cub/for.cuh")
        for name, facts in {
            "PyTorch": {"kernel": "void at::native::fill<float>(float*)", "on_device": [device(3, file="/src/f.cu")]},
            "a functor in CUB": {"on_device": [device(12), in_cub]},
            "no lines": {"on_device": nameless, "kernel": "sgemm_128", "through": [{"module": "/x/libcudnn.so.9"}]},
            "a refused launch": {"on_device": []},
            "no buffer": {"allocated_at": []},
        }.items():
            self.assertEqual(len(self.merge(fault(21, **facts), fault(22, **facts))), 2, name)

    def test_a_rule_for_one_launch_site_hides_no_other(self):
        self.merge(*SIX)
        self.write("a.supp", "uninit-read file=blend.cu:21\n")
        self.assertEqual(self.gpucheck("report", "out.json", "--suppressions=a.supp", "--json=rest.json"), 1)
        (folded,) = self.saved("rest.json")["findings"]
        self.assertEqual((folded["stack"][-1]["line"], self.launch_lines(folded)), (22, list(range(22, 27))))
        self.assertEqual(self.saved("rest.json")["suppressed"][0]["count"], 1)

    def test_a_baseline_excuses_the_launch_sites_that_it_has(self):
        self.merge(*SIX)
        (self.root / "in.json").rename(self.root / "apart.json")
        (self.root / "out.json").rename(self.root / "folded.json")
        for flags in ("--baseline=apart.json", "--baseline=folded.json"):
            self.assertEqual((len(self.merge(*SIX, flags=flags)), self.status), (1, 0))
            known, new = self.merge(*SIX, fault(27), flags=flags)
            self.assertEqual((known["count"], new["stack"][-1]["line"], self.status), (6, 27, 1))


class LiveRun(Sandbox):
    # The kernel has no lines, so a generated rule names the line that launches it.
    FAULTS = [
        finding(id, stack=[{"module": PROGRAM}, frame(21 + id)], kernel={"name": "blend", "offset": 16})
        | {"allocated_at": [frame(17)]}
        for id in range(3)
    ]

    def test_the_fault_is_printed_once_and_the_summary_has_its_launch_sites(self):
        self.assertEqual(self.check("", *self.FAULTS, "count=5"), 1)
        self.assertEqual(self.err.count("gpucheck: error[uninit-read]"), 1)
        self.assertIn("gpucheck: 1 error\n", self.err)
        self.assertIn(", 7 times\n    in launches from 3 places: /app/train.py:21, /app/train.py:22, ", self.err)

    def test_its_baseline_and_its_rules_excuse_the_same_run(self):
        self.check("--json=base.json --gen-suppressions=run.supp", *self.FAULTS)
        self.gpucheck("report", "base.json", "--gen-suppressions=saved.supp")
        for flags in ("--baseline=base.json", "--suppressions=run.supp", "--suppressions=saved.supp"):
            self.assertEqual(self.check(flags, *self.FAULTS), 0, self.err)

    def test_with_its_first_launch_hidden_it_is_still_printed(self):
        self.write("a.supp", "* file=train.py:21\n")
        self.assertEqual(self.check("--suppressions=a.supp", *self.FAULTS), 1)
        self.assertEqual(self.err.count("gpucheck: error[uninit-read]"), 1)
        self.assertEqual([each["count"] for each in self.saved()["findings"]], [2])
