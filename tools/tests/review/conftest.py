"""Made-up reports, and a tab that is driven alike in Chromium and in Firefox."""

import json
import re
import shutil
import subprocess
import time
from contextlib import contextmanager

import pytest
from contextful_kit import spec
from websockets.sync.client import connect

WIDTH, HEIGHT = 360, 700
SECONDS = 60


@pytest.fixture(scope="session")
def report():
    """Makes a report in which each clause passes, but for what `results` says of it."""
    clauses = spec.load()

    def make(target, results=None, **members):
        requirements = [
            {"id": clause.id, "verdict": "pass", "statement": clause.statement}
            | (results or {}).get(clause.id, {})
            for clause in clauses
        ]
        return {
            "format_version": 1,
            "kit_version": "0.1.0",
            "target": target,
            "exit_code": 0,
            "profiles": {},
            "requirements": requirements,
        } | members

    return make


class Tab:
    """A browser supplies `load`, `reload`, `evaluate`, `click_at`, `press` and `troubles`."""

    def open(self, address):
        self.load("about:blank")
        self.load(address)
        assert self.troubles == []

    def until(self, condition):
        self.evaluate(f"""new Promise((done, fail) => {{
            setTimeout(() => fail(new Error({json.dumps(condition)})), {SECONDS * 250});
            (function look() {{ ({condition}) ? done(true) : setTimeout(look, 10); }})();
        }})""")

    def of(self, selector, expression):
        """Evaluate an expression of `node`, the first match, once there is one."""
        node = f"document.querySelector({json.dumps(selector)})"
        self.until(node)
        return self.evaluate(f"((node) => {expression})({node})")

    def all(self, selector, expression="node.textContent"):
        nodes = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{nodes}.map((node) => {expression})")

    def text(self, selector):
        return self.of(selector, "node.textContent")

    def box(self, selector):
        return self.of(selector, "node.getClientRects()[0].toJSON()")

    def click(self, selector):
        self.of(selector, "node.scrollIntoView({block: 'center', inline: 'center'})")
        box = self.box(selector)
        self.click_at(int(box["x"] + 8), int(box["y"] + 8))
        self.settle()

    def type(self, keys):
        for key in keys:
            self.press(key)
        self.settle()

    def settle(self):
        """Let the events that an action queued be handled."""
        self.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")

    def navigate(self, script):
        self.evaluate(f"new Promise((done) => {{ onpopstate = () => done(true); {script}; }})")
        self.settle()

    def visit(self, fragment):
        self.navigate(f"location.hash = {json.dumps(fragment)}")


class Chromium(Tab):
    def __init__(self, page):
        self.load, self.reload, self.evaluate = page.goto, page.reload, page.evaluate
        self.click_at, self.press = page.mouse.click, page.keyboard.press
        self.troubles = troubles = []
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("console", lambda message: troubles.append(message.text))
        page.on("request", lambda each: each.is_navigation_request() or troubles.append(each.url))


class Firefox(Tab):
    """Speaks WebDriver BiDi. Playwright's own use of it needs commands that Firefox ESR lacks."""

    KEYS = {"Enter": "\ue006", "Tab": "\ue004", "Control": "\ue009", "Shift": "\ue008"}

    def __init__(self, socket):
        self.socket, self.troubles = socket, []
        self.ask("session.new", capabilities={})
        self.ask("session.subscribe", events=["log.entryAdded"])
        self.here = {"context": self.ask("browsingContext.create", type="tab")["context"]}
        size = {"width": WIDTH, "height": HEIGHT}
        self.ask("browsingContext.setViewport", **self.here, viewport=size)

    def ask(self, method, **params):
        self.socket.send(json.dumps({"id": 1, "method": method, "params": params}))
        while (message := json.loads(self.socket.recv(SECONDS)))["type"] == "event":
            self.troubles.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    def load(self, address):
        self.ask("browsingContext.navigate", **self.here, url=address, wait="complete")

    def reload(self):
        self.ask("browsingContext.reload", **self.here, wait="complete")

    def evaluate(self, expression):
        script = f"Promise.resolve({expression}).then((value) => JSON.stringify(value ?? null))"
        answer = self.ask("script.evaluate", expression=script, target=self.here, awaitPromise=True)
        assert answer["type"] == "success", answer["exceptionDetails"]["text"]
        return json.loads(answer["result"]["value"])

    def act(self, device, actions):
        source = {"type": device, "id": device, "actions": actions}
        self.ask("input.performActions", **self.here, actions=[source])

    def click_at(self, x, y):
        presses = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        self.act("pointer", [{"type": "pointerMove", "x": x, "y": y}, *presses])

    def press(self, chord):
        keys = [self.KEYS.get(key, key) for key in chord.split("+")]
        strokes = [("keyDown", key) for key in keys] + [("keyUp", key) for key in keys[::-1]]
        self.act("key", [{"type": kind, "value": key} for kind, key in strokes])


def program(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"no {names[0]}")


@contextmanager
def chromium(profile):
    path = program("chromium", "chromium-browser", "chrome")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        size = {"width": WIDTH, "height": HEIGHT}
        context = playwright.chromium.launch_persistent_context(
            profile, executable_path=path, viewport=size, offline=True
        )
        yield Chromium(context.pages[0])
        context.close()


@contextmanager
def firefox(profile):
    words = [program("firefox-esr"), "--headless", "--no-remote", "--profile", profile]
    # It has no business with any host.
    (profile / "user.js").write_text('user_pref("network.dns.disabled", true);\n')
    log = profile / "log"
    with (
        log.open("w") as output,
        subprocess.Popen([*words, "--remote-debugging-port=0"], stdout=output, stderr=output) as it,
    ):
        try:
            for _ in range(SECONDS * 10):
                if (found := re.search(r"listening on (ws://\S+)\n", log.read_text())) or it.poll():
                    break
                time.sleep(0.1)
            assert found, log.read_text()
            with connect(f"{found[1]}/session", proxy=None, max_size=None) as socket:
                yield Firefox(socket)
        finally:
            it.terminate()


@pytest.fixture(scope="module", params=[chromium, firefox])
def browser(request, tmp_path_factory):
    with request.param(tmp_path_factory.mktemp("profile")) as tab:
        yield tab


@pytest.fixture
def page(browser):
    """A narrow tab, which fails its test on any script error or request for another file."""
    browser.troubles.clear()
    yield browser
    assert browser.troubles == []
