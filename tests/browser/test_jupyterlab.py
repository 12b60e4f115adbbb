"""Real JupyterLab in headless Chromium, used as a person would use it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from harness import BLAS_FLAGS, PATIENCE, REDOUBT, redoubt, wait_until

SCREENSHOT = Path(REDOUBT).with_name("jupyterlab.png")
CHROMIUM_FLAGS = [
    "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
    "--disable-background-networking", "--disable-component-update", "--window-size=1100,1090",
]  # fmt: skip
SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "notebook-extension/tracker": {"windowingMode": "none"},
}


@pytest.fixture
def server(base, python):
    """The address of a JupyterLab that has Redoubt installed."""
    folders = {
        name: str(base / name)
        for name in (
            "JUPYTER_DATA_DIR",
            "JUPYTER_CONFIG_DIR",
            "JUPYTER_RUNTIME_DIR",
            "XDG_STATE_HOME",
        )
    }
    env = os.environ | folders
    assert redoubt("install", "--python", python, *BLAS_FLAGS, env=env).returncode == 0
    for name, values in SETTINGS.items():
        path = base / f"JUPYTER_CONFIG_DIR/lab/user-settings/@jupyterlab/{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    (base / "work").mkdir()
    flags = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
        "--LabApp.extension_manager=readonly",
    ]
    with subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *flags], cwd=base / "work", env=env
    ) as process:
        try:
            runtime = base / "JUPYTER_RUNTIME_DIR"
            info = json.loads(
                wait_until(
                    lambda: "".join(map(Path.read_text, runtime.glob("jpserver-*.json"))),
                    "JupyterLab",
                )
            )
            yield f"{info['url']}lab?token={info['token']}"
        finally:
            process.terminate()


@pytest.fixture
def browser(base):
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    for flag in [*CHROMIUM_FLAGS, *as_root, f"--user-data-dir={base / 'profile'}"]:
        options.add_argument(flag)
    with webdriver.Chrome(options, Service(shutil.which("chromedriver"))) as driver:
        yield driver
        driver.save_screenshot(SCREENSHOT)


class Lab:
    def __init__(self, driver):
        self.driver = driver
        self.wait = WebDriverWait(driver, PATIENCE, 0.1, [StaleElementReferenceException])

    def find(self, selector, text=""):
        def last_match(driver):
            found = driver.find_elements(By.CSS_SELECTOR, selector)
            return next((e for e in reversed(found) if e.is_displayed() and text in e.text), None)

        return self.wait.until(last_match, f"no {selector} with {text!r}")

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


def test_pick_the_kernel_plot_slide_interrupt_crash_and_go_on(server, browser):
    browser.get(server)
    lab = Lab(browser)
    lab.find('.jp-LauncherCard[data-category="Notebook"]', "Redoubt").click()
    lab.find("#jp-main-statusbar", "Python (Redoubt) | Idle")
    ActionChains(browser).key_down(Keys.CONTROL).send_keys("b").key_up(Keys.CONTROL).perform()

    lab.run(
        "import matplotlib.pyplot as plt\nsquares = [n * n for n in range(10)]\n"
        "plt.figure(figsize=(6, 1.3)); plt.plot(squares);"
    )
    assert lab.find(".jp-RenderedImage img").size["width"] > 300

    lab.run(
        "from ipywidgets import interact\n"
        'slider = interact(lambda n=2: print("square:", squares[n]), n=(0, 9))'
    )
    lab.output("square: 4")
    lab.find(".noUi-handle").send_keys(Keys.RIGHT)
    lab.output("square: 9")

    lab.run(
        'import time\ntry: print("waiting"); time.sleep(600)\n'
        'except KeyboardInterrupt: print("interrupted")'
    )
    lab.output("waiting")
    lab.find('[data-command="notebook:interrupt-kernel"]').click()
    lab.output("interrupted")

    lab.run("import ctypes\nctypes.string_at(0)")
    lab.output("InterpreterCrashed: Python was killed by SIGSEGV")

    lab.run("sum(squares)")
    lab.output("Restored ")
    lab.output("285")

    lab.run("slider.widget")
    lab.find(".noUi-handle").send_keys(Keys.RIGHT)
    lab.output("square: 16")
