"""The HTML report in a real browser."""

from browser import Browser
from sandbox import EngineSandbox, Sandbox, advice, finding, frame

SHOWN = "[...document.querySelectorAll('.finding')].filter(e => e.checkVisibility()).map(e => e.dataset.check)"


class InBrowser:
    def open_report(self):
        self.browser = Browser(self.temporary / "profile")
        self.addCleanup(self.browser.close)
        url = (self.root / "r.html").as_uri()
        self.browser.open(url)
        self.assertEqual([each["request"]["url"] for each in self.browser.heard("Network.requestWillBeSent")], [url])
        self.assertEqual(self.browser.heard("Runtime.exceptionThrown") + self.browser.heard("Log.entryAdded"), [])
        return self.browser.evaluate


class WrittenJournals(InBrowser, Sandbox):
    def test_findings_can_be_filtered(self):
        warning = finding(1, "leak", "warning", stack=[frame(3, "Load_Data")])
        self.check("--html=r.html", warning, finding(), {"type": "usage", "advice": [advice(5, 1, 0.1)]})
        evaluate = self.open_report()
        self.assertEqual(evaluate(SHOWN), ["uninit-read", "leak", "redundant-transfer"])
        evaluate("document.querySelector('[name=error]').click()")
        self.assertEqual(evaluate(SHOWN), ["leak", "redundant-transfer"])
        evaluate("document.getElementById('search').focus()")
        self.browser.call("Input.insertText", text="TRAIN.py load_data")
        self.assertEqual(
            (evaluate(SHOWN), evaluate("document.getElementById('shown').innerText")), (["leak"], "1 of 3")
        )
        evaluate("check.value = 'uninit-read'; check.dispatchEvent(new Event('input', {bubbles: true}))")
        self.assertEqual(evaluate(SHOWN), [])

    def test_the_users_text_stays_text(self):
        text = "</script></style></title>\"'><img src=x onerror=window.ran=1>&amp;"
        stack = [frame(1, text, self.write("a.py", text)), frame(2, text, text)]
        sites = [{"text": text, "stack": stack}]
        buffer = {"name": text, "space": text, "device": text, "bytes": 8, "first": 0, "end": 4}
        fault = finding(message=text, stack=stack, kernel={"name": "</script>"}, buffer=buffer, sites=sites)
        groups = {"waits": {"calls": 1, "sites": [{"calls": 1, "stack": stack}]}}
        self.write("a.supp", "leak function=<img>\n")
        self.check(
            "--html=r.html --suppressions=a.supp",
            {"type": "process", "pid": 1 << 30, "program": "<img src=x>"},
            fault | {"notes": [text], "fix": text, "ranges": [text]},
            finding(1, "leak", stack=[frame(1, "<img>")]),
            {"type": "device", "name": text},
            {"type": "note", "text": text},
            {"type": "usage", "groups": groups, "history": {"step_seconds": 1, "memory": [1]}},
        )
        evaluate = self.open_report()
        self.assertEqual(evaluate("[window.ran, document.images.length, document.scripts.length]"), [None, 0, 1])
        self.assertIn("in kernel </script>", evaluate("document.body.innerText"))
        self.assertEqual(evaluate("document.querySelector('.here').textContent"), text)


class RealRun(InBrowser, EngineSandbox):
    def test_the_source_the_map_and_the_timeline_are_drawn(self):
        self.gpucheck("--html=r.html", *self.program("work.last_value(256)"))
        evaluate = self.open_report()
        self.assertIn("return download(values", evaluate("document.querySelector('.here').innerText"))
        bar, unwritten = evaluate(
            "[...document.querySelectorAll('.map rect')].map(e => e.getBoundingClientRect().toJSON())"
        )
        self.assertAlmostEqual(unwritten["width"] / bar["width"], 0.75, 2)
        self.assertAlmostEqual(unwritten["right"], bar["right"], 0)
        self.assertGreater(evaluate("document.querySelector('.chart.down path').getBoundingClientRect().height"), 0)
        self.browser.call(
            "Emulation.setDeviceMetricsOverride", width=400, height=800, deviceScaleFactor=1, mobile=False
        )
        self.assertLessEqual(evaluate("document.documentElement.scrollWidth"), 400)
