"""Real JupyterLab in headless Chromium."""

import contextlib
import json
import os
import shutil
import subprocess
from pathlib import Path

import nbformat
from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from harness import PATIENCE, ROOT, wait_until

CHROMIUM_FLAGS = [
    "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
    "--disable-background-networking", "--disable-component-update", "--window-size=1100,1090",
]  # fmt: skip
SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "notebook-extension/tracker": {"windowingMode": "none"},
}

# Each question about an element is a round trip, so the browser leaves out those that lack a word.
CANDIDATES = """return [...document.querySelectorAll(arguments[0])].filter(each =>
    arguments[1].toLowerCase().split(/\\s+/).every(word =>
        each.textContent.toLowerCase().includes(word)))"""


def make_environment(base):
    """One in which `redoubt install` and JupyterLab meet, and nothing else does."""
    folders = {
        name: str(base / name)
        for name in (
            "JUPYTER_DATA_DIR",
            "JUPYTER_CONFIG_DIR",
            "JUPYTER_RUNTIME_DIR",
            "XDG_STATE_HOME",
        )
    }
    return os.environ | folders


@contextlib.contextmanager
def _serve(base, python):
    for name, values in SETTINGS.items():
        path = base / f"JUPYTER_CONFIG_DIR/lab/user-settings/@jupyterlab/{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    if (extension := ROOT / "build/extension/labextension").exists():
        (base / "JUPYTER_DATA_DIR/labextensions").mkdir(parents=True, exist_ok=True)
        (base / "JUPYTER_DATA_DIR/labextensions/jupyterlab-redoubt").symlink_to(extension)
    (base / "work").mkdir()
    flags = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
        "--LabApp.extension_manager=readonly",
    ]
    command = [python, "-m", "jupyterlab", *flags]
    with (
        (base / "jupyter.log").open("w") as log,
        subprocess.Popen(
            command, cwd=base / "work", env=make_environment(base), stderr=log
        ) as process,
    ):
        try:
            runtime = base / "JUPYTER_RUNTIME_DIR"
            info = json.loads(
                wait_until(
                    lambda: "".join(map(Path.read_text, runtime.glob("jpserver-*.json"))),
                    "JupyterLab",
                )
            )
            yield info
        finally:
            process.terminate()
            try:
                process.wait(PATIENCE)
            finally:
                process.kill()
                print((base / "jupyter.log").read_text()[-20_000:])


@contextlib.contextmanager
def open_lab(base, python, screenshot, hosts=None):
    """`hosts` maps names to servers of the test. The browser finds no other name."""
    rules = [f"MAP {name} {place}" for name, place in (hosts or {}).items()]
    rules += ["MAP * ~NOTFOUND", "EXCLUDE 127.0.0.1"]
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    for flag in [*CHROMIUM_FLAGS, *as_root, f"--user-data-dir={base / 'profile'}"]:
        options.add_argument(flag)
    options.add_argument(f"--host-resolver-rules={','.join(rules)}")
    options.accept_insecure_certs = bool(hosts)
    service = Service(shutil.which("chromedriver"))
    with _serve(base, python) as info, webdriver.Chrome(options, service) as driver:
        driver.get(f"{info['url']}lab?token={info['token']}")
        try:
            yield Lab(driver, info["url"], base / "work")
        finally:
            driver.save_screenshot(screenshot)


class Lab:
    def __init__(self, driver, url, folder):
        self.driver, self.url, self.folder = driver, url, folder
        self.wait = WebDriverWait(driver, PATIENCE, 0.1, [StaleElementReferenceException])

    def find(self, selector, text=""):
        def last_match(driver):
            found = driver.execute_script(CANDIDATES, selector, text)
            return next((e for e in reversed(found) if e.is_displayed() and text in e.text), None)

        return self.wait.until(last_match, f"no {selector} with {text!r}")

    def new_notebook(self, kernel):
        self.find('.jp-LauncherCard[data-category="Notebook"]', kernel).click()
        self.find("#jp-main-statusbar", f"{kernel} | Idle")
        ActionChains(self.driver).key_down(Keys.CONTROL).send_keys("b").key_up(
            Keys.CONTROL
        ).perform()

    def run_notebook(self, sources, last_output):
        """Opens one with those cells, and runs them all. Returns the cells."""
        cells = [nbformat.v4.new_code_cell(source) for source in sources]
        metadata = {"kernelspec": {"name": "redoubt", "display_name": "Python (Redoubt)"}}
        nbformat.write(
            nbformat.v4.new_notebook(cells=cells, metadata=metadata), self.folder / "a.ipynb"
        )
        self.driver.get(f"{self.url}lab/tree/a.ipynb")
        self.find("#jp-main-statusbar", "(Redoubt) | Idle")
        self.driver.find_element(By.CSS_SELECTOR, ".jp-InputPrompt").click()
        self.find(".lm-MenuBar-item", "Run").click()
        self.find('.lm-Menu-item[data-command="runmenu:run-all"]').click()
        self.find(".jp-Cell:last-child .jp-OutputArea-output", last_output)
        return self.driver.find_elements(By.CSS_SELECTOR, ".jp-CodeCell")

    def run(self, code):
        """Paste into the empty last cell, and press Shift+Enter."""
        count = len(self.driver.find_elements(By.CSS_SELECTOR, ".jp-CodeCell"))
        self.find(".jp-CodeCell .cm-content").click()
        self.driver.execute_cdp_cmd("Input.insertText", {"text": code})
        ActionChains(self.driver).key_down(Keys.SHIFT).send_keys(Keys.ENTER).key_up(
            Keys.SHIFT
        ).perform()
        self.wait.until(lambda d: len(d.find_elements(By.CSS_SELECTOR, ".jp-CodeCell")) > count)

    def output(self, text):
        return self.find(".jp-OutputArea-output", text)
