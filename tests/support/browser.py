"""Drive headless Chromium and Firefox alike, by the WebDriver BiDi protocol.

Firefox speaks it itself, and Chromium through ChromeDriver. Neither is let near a network.
"""

import json
import os
import re
import signal
import subprocess
import time
from base64 import b64decode
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory

from websockets.sync.client import connect

PROGRAMS = {"chromium": ("chromium", "chromedriver"), "firefox": ("firefox-esr",)}
KEYS = {"Backspace": "\ue003", "Tab": "\ue004", "Enter": "\ue007", "Shift": "\ue008"}
KEYS |= {"Control": "\ue009", "Escape": "\ue00c", "Home": "\ue011", "Left": "\ue012"}
KEYS |= {"Up": "\ue013", "Right": "\ue014", "Down": "\ue015"}
_PATIENCE_S = 180

_CHROMIUM_FLAGS = [
    "--headless",
    "--hide-scrollbars",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    *["--no-sandbox"] * (os.geteuid() == 0),
]
# Under remote control, Firefox already does without updates, telemetry and its start page.
_FIREFOX_SETTINGS = {
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "dom.ipc.processPrelaunch.enabled": False,
    "layout.css.prefers-color-scheme.content-override": 0,  # a dark system, beside Chromium's light
}


@contextmanager
def _running(words, folder, announcement):
    """Yield a program's session, and the port that it announces. Then end it and its children."""
    log, environment = Path(folder, "log"), os.environ | {"HOME": folder, "TMPDIR": folder}
    with log.open("wb") as file:
        process = subprocess.Popen(
            words, stdout=file, stderr=file, env=environment, start_new_session=True
        )
    try:
        while not (found := re.search(announcement, log.read_text(errors="replace"))):
            assert process.poll() is None, log.read_text(errors="replace")
            time.sleep(0.05)
        yield process.pid, int(found[1])
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def _chromium(folder, program, driver):
    with _running([driver, "--port=0"], folder, r"successfully on port (\d+)\.") as (session, port):
        options = {"binary": program, "args": _CHROMIUM_FLAGS}
        wanted = {"alwaysMatch": {"webSocketUrl": True, "goog:chromeOptions": options}}
        server = HTTPConnection("127.0.0.1", port, timeout=_PATIENCE_S)
        server.request("POST", "/session", json.dumps({"capabilities": wanted}))
        answer = json.load(server.getresponse())["value"]
        server.close()
        assert "capabilities" in answer, answer
        yield session, answer["capabilities"]["webSocketUrl"]


@contextmanager
def _firefox(folder, program):
    lines = (f"user_pref({json.dumps(list(each))[1:-1]});\n" for each in _FIREFOX_SETTINGS.items())
    Path(folder, "user.js").write_text("".join(lines))
    words = [program, "--headless", "--no-remote", "--profile", folder, "--remote-debugging-port=0"]
    with _running(words, folder, r"listening on ws://127.0.0.1:(\d+)\n") as (session, port):
        yield session, f"ws://127.0.0.1:{port}/session"


@contextmanager
def started(name, find):
    """Yield a browser's one tab. `find` gives the path of a program."""
    start = _firefox if name == "firefox" else _chromium
    with (
        TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        start(folder, *map(find, PROGRAMS[name])) as (session, address),
        connect(address, max_size=None, proxy=None, ping_interval=None, close_timeout=1) as socket,
    ):
        yield Tab(name, socket, session)


class Tab:
    """`problems` gathers what its pages log as errors, and all that they ask a network for."""

    def __init__(self, name, socket, session):
        self._session = session
        self.name, self.problems, self._socket, self._sent = name, [], socket, 0
        if name == "firefox":
            self.send("session.new", capabilities={})
        self.context = self.send("browsingContext.create", type="tab")["context"]
        events = ["log.entryAdded", "network.beforeRequestSent"]
        self.send("session.subscribe", events=events, contexts=[self.context])

    def send(self, method, **params):
        self._sent += 1
        self._socket.send(json.dumps({"id": self._sent, "method": method, "params": params}))
        while (message := json.loads(self._socket.recv(_PATIENCE_S))).get("id") != self._sent:
            told = message.get("params", {})
            if told.get("level") == "error":
                self.problems.append(told["text"])
            elif not re.match("file:|data:|$", told.get("request", {}).get("url", "")):
                self.problems.append(told["request"]["url"])
        assert message["type"] == "success", message
        return message["result"]

    def processor_s(self):
        """Return the processor time that the browser's living processes have used."""
        ticks = 0
        for file in Path("/proc").glob("[0-9]*/stat"):
            with suppress(OSError):
                fields = file.read_text().rpartition(")")[2].split()
                ticks += sum(map(int, fields[11:15])) * (int(fields[3]) == self._session)
        return ticks / os.sysconf("SC_CLK_TCK")

    def open(self, report, width=1240, height=900, scale=1):
        self.problems.clear()
        size = {"viewport": {"width": width, "height": height}, "devicePixelRatio": scale}
        self.send("browsingContext.setViewport", context=self.context, **size)
        url = report.resolve().as_uri()
        self.send("browsingContext.navigate", context=self.context, url=url, wait="complete")
        self.until("document.body.dataset.ready")

    def value(self, expression, context=None):
        """Return the value of some JavaScript by way of JSON, with BigInts as text."""
        source = f"""(async () => {{
            const one = (s) => document.querySelector(s), {{ view }} = globalThis.unwarp ?? {{}};
            const all = (s) => [...document.querySelectorAll(s)];
            const plain = (_, each) => (typeof each === "bigint" ? String(each) : each);
            return JSON.stringify((await ({expression})) ?? null, plain);
        }})()"""
        target = {"context": context or self.context}
        found = self.send("script.evaluate", expression=source, target=target, awaitPromise=True)
        assert found["type"] == "success", found["exceptionDetails"]["text"]
        return json.loads(found["result"]["value"])

    def until(self, expression, context=None):
        """Return the value once it is true."""
        deadline = time.monotonic() + _PATIENCE_S / 3
        while not (found := self.value(expression, context)):
            assert not self.problems
            assert time.monotonic() < deadline, f"never true: {expression}"
            time.sleep(0.02)
        return found

    def text(self, selector):
        return self.until(f"one({json.dumps(selector)})?.innerText")

    def drawn(self):
        self.value("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")

    def _act(self, *sources):
        sources = [{"id": each.pop("id", each["type"]), **each} for each in sources]
        self.send("input.performActions", context=self.context, actions=sources)
        self.drawn()

    def box(self, selector):
        """Bring an element into view, and return where it is."""
        node = f"one({json.dumps(selector)})"
        self.value(f"{node}.scrollIntoView({{ block: 'nearest' }})")
        return self.value(f"{node}.getBoundingClientRect()")

    def _moves(self, selector, spots):
        """A spot counts pixels from an element's corner. None is its middle."""
        box = self.box(selector)
        spots = (spot or (box["width"] / 2, box["height"] / 2) for spot in spots)
        return [
            {"type": "pointerMove", "x": round(box["x"] + x), "y": round(box["y"] + y)}
            for x, y in spots
        ]

    def hover(self, selector, spot=None):
        self._act({"type": "pointer", "actions": self._moves(selector, [spot])})

    def _stroke(self, selector, spots):
        first, *rest = self._moves(selector, spots)
        down, up = ({"type": name, "button": 0} for name in ("pointerDown", "pointerUp"))
        return [first, down, *rest, up]

    def click(self, selector, *spots, holding=None):
        """Press at the first spot, and let go at the last."""
        with self._holding(holding):
            self._act({"type": "pointer", "actions": self._stroke(selector, spots or [None])})

    def touch(self, selector, *strokes):
        """Move a finger along each list of spots, all at once."""
        finger = {"type": "pointer", "parameters": {"pointerType": "touch"}}
        self._act(
            *(
                finger | {"id": f"finger {number}", "actions": self._stroke(selector, spots)}
                for number, spots in enumerate(strokes)
            )
        )

    def scroll(self, selector, spot, by, holding=None):
        (move,) = self._moves(selector, [spot])
        with self._holding(holding):
            turn = move | {"type": "scroll", "deltaX": 0, "deltaY": by}
            self._act({"type": "wheel", "actions": [turn]})

    @contextmanager
    def _holding(self, key):
        if key:
            self._act({"type": "key", "actions": [{"type": "keyDown", "value": KEYS[key]}]})
        yield
        if key:
            self._act({"type": "key", "actions": [{"type": "keyUp", "value": KEYS[key]}]})

    def press(self, *keys, holding=None):
        values = (KEYS.get(key, key) for key in keys)
        strokes = [{"type": way, "value": each} for each in values for way in ("keyDown", "keyUp")]
        with self._holding(holding):
            self._act({"type": "key", "actions": strokes})

    def picture(self, path, **box):
        """Save the whole page, or a box of it."""
        clip = {"clip": {"type": "box", **box}} if box else {}
        shot = self.send(
            "browsingContext.captureScreenshot", context=self.context, origin="document", **clip
        )
        Path(path).write_bytes(b64decode(shot["data"]))
