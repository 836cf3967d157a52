"""Headless browsers: Chromium by its debugging pipe, and Firefox by Marionette on the loopback."""

import json
import os
import shutil
import socket
import subprocess
import threading
import time
from contextlib import contextmanager

import pytest

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--remote-debugging-pipe",
]


KEYS = {"Tab": (9, "\ue004"), "Enter": (13, "\ue007"), "ArrowDown": (40, "\ue015")}


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "It did not happen."
        time.sleep(0.02)
    return found


class Browser:
    def wait(self, script):
        return wait_for(lambda: self.run(script))

    def download(self, button):
        """Click it, and give the file that it saves."""
        for earlier in self.downloads.glob("*.csv"):
            earlier.unlink()
        self.run(f"document.getElementById({button!r}).focus()")
        self.press("Enter")
        saved = wait_for(lambda: list(self.downloads.glob("*.csv")))[0]
        wait_for(lambda: saved.read_bytes().endswith(b"\r\n"))
        return saved


class Chromium(Browser):
    def __init__(self, process, downloads):
        self.downloads = downloads
        self.process, self.number, self.unread, self.events = process, 0, b"", []
        self.session = None
        self.call("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(downloads))
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self.session = self.call("Target.attachToTarget", targetId=target, flatten=True)[
            "sessionId"
        ]
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def call(self, method, **params):
        self.number += 1
        message = {"id": self.number, "method": method, "params": params}
        message |= {"sessionId": self.session} if self.session else {}
        self.process.stdin.write(json.dumps(message).encode() + b"\0")
        self.process.stdin.flush()
        while (reply := self._next()).get("id") != self.number:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def open(self, path, width=1200, height=900):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not self.heard("Page.loadEventFired"):
            self._next()

    def run(self, script):
        reply = self.call("Runtime.evaluate", expression=script, returnByValue=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def press(self, *keys):
        """Named keys, or text to type."""
        for key in (each for text in keys for each in ([text] if text in KEYS else text)):
            sent = {"key": key, "text": key}
            if key in KEYS:
                sent |= {"windowsVirtualKeyCode": KEYS[key][0], "text": "\r" * (key == "Enter")}
            for kind in ("keyDown", "keyUp"):
                self.call("Input.dispatchKeyEvent", type=kind, **sent)

    def upload(self, field, path):
        found = self.call("Runtime.evaluate", expression=f"document.getElementById({field!r})")
        self.call("DOM.setFileInputFiles", files=[str(path)], objectId=found["result"]["objectId"])

    def heard(self, *methods):
        return [event["params"] for event in self.events if event.get("method") in methods]

    def complaints(self):
        """Errors, console messages and breaches of the page's policy."""
        self.run("0")
        return self.heard("Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded")

    def _next(self):
        while b"\0" not in self.unread:
            chunk = self.process.stdout.read1()
            assert chunk, "Chromium has stopped."
            self.unread += chunk
        message, self.unread = self.unread.split(b"\0", 1)
        self.events.append(json.loads(message))
        return self.events[-1]


class Firefox(Browser):
    def __init__(self, connection, downloads):
        self.stream, self.downloads = connection.makefile("rwb"), downloads
        self._next()
        self.call("WebDriver:NewSession")

    def call(self, command, **params):
        message = json.dumps([0, 1, command, params]).encode()
        self.stream.write(b"%d:%s" % (len(message), message))
        self.stream.flush()
        _, _, error, result = self._next()
        assert error is None, error
        return result

    def open(self, path, width=1200, height=900):
        self.call("WebDriver:SetWindowRect", width=width, height=height)
        self.call("WebDriver:Navigate", url="about:blank")
        self.call("WebDriver:Navigate", url=path.as_uri())
        self.run("window.errors = []; addEventListener('error', (e) => errors.push(e.message))")

    def run(self, script):
        # The page's policy forbids eval, so the last statement is returned instead.
        before, _, last = script.rpartition("; ")
        body = script if script.endswith("}") else f"{before}; return {last}"
        return self.call("WebDriver:ExecuteScript", script=body, args=[])["value"]

    def press(self, *keys):
        typed = "".join(KEYS[key][1] if key in KEYS else key for key in keys)
        steps = [{"type": kind, "value": key} for key in typed for kind in ("keyDown", "keyUp")]
        self.call(
            "WebDriver:PerformActions", actions=[{"type": "key", "id": "k", "actions": steps}]
        )

    def upload(self, field, path):
        found = self.call("WebDriver:FindElement", using="css selector", value=f"#{field}")["value"]
        self.call("WebDriver:ElementSendKeys", id=next(iter(found.values())), text=str(path))

    def complaints(self):
        return self.run("window.errors")

    def _next(self):
        size = b""
        while (digit := self.stream.read(1)) != b":":
            assert digit, "Firefox has stopped."
            size += digit
        return json.loads(self.stream.read(int(size)))


@contextmanager
def launch(name, folder):
    """`folder` takes the profile and the downloads."""
    if not (program := shutil.which(name)):
        pytest.skip(f"{name} is not on PATH")
    for path in (profile := folder / "profile", downloads := folder / "downloads"):
        path.mkdir()
    command = (_chromium if name == "chromium" else _firefox)(program, profile, downloads)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        watchdog = threading.Timer(600, process.kill)
        watchdog.start()
        try:
            if name == "chromium":
                yield Chromium(process, downloads)
            else:
                file = profile / "MarionetteActivePort"
                port = int(wait_for(lambda: file.exists() and file.read_text()))
                with socket.create_connection(("127.0.0.1", port)) as connection:
                    yield Firefox(connection, downloads)
        finally:
            watchdog.cancel()
            process.terminate()


def _chromium(program, profile, downloads):
    flags = [*FLAGS, f"--user-data-dir={profile}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")  # without it, Chromium will not start as root
    # Chromium reads commands from descriptor 3 and answers on 4.
    return ["sh", "-c", 'exec "$0" "$@" 3<&0 4>&1 >/dev/null 2>&1', program, *flags]


def _firefox(program, profile, downloads):
    preferences = {
        "marionette.port": 0,
        "browser.download.folderList": 2,
        "browser.download.dir": str(downloads),
        "browser.download.alwaysOpenPanel": False,
        "network.dns.disabled": True,  # so that it reaches for none of its own services
    }
    lines = (f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in preferences.items())
    (profile / "user.js").write_text("".join(lines))
    flags = ["--headless", "--marionette", "--no-remote", "--profile", str(profile)]
    return ["sh", "-c", 'exec "$0" "$@" >/dev/null 2>&1', program, *flags]
