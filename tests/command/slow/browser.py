"""Headless Chromium, driven through a pair of pipes."""

import fcntl
import json
import os
import subprocess


class Browser:
    def __init__(self, profile):
        (commands_in, commands_out), (answers_in, answers_out) = os.pipe(), os.pipe()

        def connect():
            ends = [fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, 10) for end in (commands_in, answers_out)]
            for end, number in zip(ends, (3, 4), strict=True):
                os.dup2(end, number)

        flags = ["--remote-debugging-pipe", "--disable-gpu", "--disable-background-networking", "--hide-scrollbars"]
        flags += ["--no-sandbox", "--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={profile}"]
        self.process = subprocess.Popen(
            ["chromium-headless-shell", *flags], preexec_fn=connect, close_fds=False, stderr=subprocess.DEVNULL
        )
        os.close(commands_in)
        os.close(answers_out)
        self.commands, self.answers = open(commands_out, "wb", 0), open(answers_in, "rb")
        self.events, self.session = [], {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Network", "Log"):
            self.call(f"{domain}.enable")

    def close(self):
        self.commands.close()
        self.process.wait(60)
        self.answers.close()

    def receive(self):
        text = bytearray()
        while (byte := self.answers.read(1)) != b"\0":
            if not byte:
                raise EOFError("Chromium ended")
            text += byte
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message

    def call(self, method, **parameters):
        self.commands.write(
            json.dumps({"id": 1, "method": method, "params": parameters} | self.session).encode() + b"\0"
        )
        while "id" not in (message := self.receive()):
            pass
        if "error" in message:
            raise RuntimeError(message["error"])
        return message["result"]

    def heard(self, method):
        return [event["params"] for event in self.events if event["method"] == method]

    def open(self, url):
        self.events.clear()
        self.call("Page.navigate", url=url)
        while not self.heard("Page.loadEventFired"):
            self.receive()

    def evaluate(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        if "exceptionDetails" in answer:
            raise RuntimeError(answer["exceptionDetails"])
        return answer["result"].get("value")
