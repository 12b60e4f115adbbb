"""The extension and the debugger, in JupyterLab."""

from pathlib import Path

from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By

from harness import REDOUBT

CRASH = "import ctypes; ctypes.string_at(0)"


def open_panel(lab):
    lab.find('.lm-TabBar-tab[data-id="redoubt-panel"]').click()


def use_dark_theme(lab):
    for selector, text in [
        (".lm-MenuBar-item", "Settings"),
        (".lm-Menu-item", "Theme"),
        (".lm-Menu-item", "JupyterLab Dark"),
    ]:
        lab.find(selector, text)
        found = lab.driver.find_elements(By.CSS_SELECTOR, selector)
        next(each for each in found if each.text.strip() == text).click()
    lab.find('body[data-jp-theme-light="false"]')
    lab.wait.until(lambda d: not d.find_elements(By.ID, "jupyterlab-splash"))


def await_cells(lab, mark, expected):
    script = """return [...document.querySelectorAll('.jp-CodeCell')]
        .flatMap((cell, n) => cell.classList.contains(arguments[0]) ? [n] : [])"""
    lab.wait.until(lambda d: d.execute_script(script, mark) == expected, f"{mark}: {expected}")


def await_variable(lab, name, state):
    script = """return [...document.querySelectorAll('.rd-variable')]
        .map(row => row.firstChild.textContent + ' ' + row.lastChild.textContent)"""
    lab.wait.until(lambda d: f"{name} {state}" in d.execute_script(script), f"{name} {state}")


def run_edited(lab, cell, code):
    cell.find_element(By.CSS_SELECTOR, ".cm-content").click()
    ActionChains(lab.driver).key_down(Keys.CONTROL).send_keys("a").key_up(Keys.CONTROL).perform()
    lab.driver.execute_cdp_cmd("Input.insertText", {"text": code})
    keys = ActionChains(lab.driver).key_down(Keys.CONTROL).send_keys(Keys.ENTER)
    keys.key_up(Keys.CONTROL).perform()


def await_output(lab, cell, text):
    def read():
        return [each.text for each in cell.find_elements(By.CSS_SELECTOR, ".jp-OutputArea-output")]

    lab.wait.until(lambda _: read() == [text], f"no output {text}")


def keep_picture(lab, name):
    lab.driver.save_screenshot(Path(REDOUBT).with_name(f"jupyterlab-{name}.png"))


def test_stale_cells_are_marked_and_refreshed_in_their_own_place(lab):
    sources = ["rate = 2", "total = rate * 10\ntotal", "other = 1", "print('with tax:', total + 1)"]
    cells = lab.run_notebook(sources, "with tax: 21")
    open_panel(lab)
    cells[1].find_element(By.CSS_SELECTOR, ".cm-content").click()
    await_cells(lab, "rd-needed", [0])
    await_cells(lab, "rd-user", [3])
    run_edited(lab, cells[0], "rate = 3")
    await_cells(lab, "rd-stale", [1, 3])
    await_variable(lab, "total", "stale")
    keep_picture(lab, "stale")
    lab.find(".rd-refresh").click()
    await_output(lab, cells[1], "30")
    await_output(lab, cells[3], "with tax: 31")
    await_cells(lab, "rd-stale", [])
    assert not lab.driver.find_element(By.CSS_SELECTOR, ".rd-banner").is_displayed()
    lab.find(".rd-node", "other = 1").click()
    await_cells(lab, "jp-mod-active", [2])


def test_a_healed_cell_shows_its_output_in_its_own_place(lab):
    lab.new_notebook("Python (Redoubt)")
    lab.run("double = n * 2\ndisplay(1, display_id=True).update('doubled')")
    lab.output("NameError")
    lab.run("n = 4")
    lab.run("double + 1")
    lab.output("9")
    cells = lab.driver.find_elements(By.CSS_SELECTOR, ".jp-CodeCell")
    await_output(lab, cells[0], "'doubled'")
    assert "doubled" not in cells[2].text
    assert "First running a cell that had failed" in cells[2].text


def test_held_changes_are_shown_as_text_and_applied_or_discarded(lab):
    name, line = "<img src=x onerror=alert(1)>.py", "<b>bold</b>"
    (lab.folder / "mine.py").write_text("old\n")
    lab.new_notebook("Python (Redoubt)")
    open_panel(lab)
    lab.find(".rd-empty", "No change waits")
    keep_picture(lab, "empty")
    lab.run(f"from pathlib import Path; Path({name!r}).write_text({line!r})")
    lab.run("Path('mine.py').write_text('new\\n')")
    lab.output("A change to mine.py waits for your review.")
    lab.find(".rd-change summary", "mine.py")
    lab.find(".rd-change summary", name).click()
    lab.find(".rd-added", f"+{line}")
    keep_picture(lab, "changes")
    assert not lab.driver.find_elements(By.CSS_SELECTOR, ".rd-panel :is(img, b), .jp-Cell img")
    lab.find(".rd-change .rd-button", "Apply").click()
    lab.wait.until(lambda d: len(d.find_elements(By.CSS_SELECTOR, ".rd-change")) == 1)
    lab.find(".rd-button", "Discard all").click()
    lab.find(".rd-empty", "No change waits")
    assert [(lab.folder / each).read_text() for each in (name, "mine.py")] == [line, "old\n"]


def test_undo_redo_snapshots_and_the_offer_after_a_restart(lab):
    lab.new_notebook("Python (Redoubt)")
    open_panel(lab)
    lab.run("rows = [1]; other = 5")
    lab.find(".rd-variable", "[1]")
    lab.find(".rd-button", "Take a snapshot").click()
    lab.find(".rd-button", "Roll back")
    lab.run("rows.append(2)")
    lab.find(".rd-variable", "[1, 2]")
    for selector, text, shown in [
        (".rd-undo", "", "[1]"),
        (".rd-redo", "", "[1, 2]"),
        (".rd-button", "Roll back", "[1]"),
    ]:
        lab.find(selector, text).click()
        lab.find(".rd-variable", shown)
    lab.find('[data-section="Memory"]', "MiB of")
    lab.find('[data-command="notebook:restart-kernel"]').click()
    lab.find(".jp-Dialog button", "Restart").click()
    lab.find(".rd-banner", "other")
    lab.find('[data-section="Variables"]', "None yet")
    lab.find(".rd-banner .rd-button", "Bring them back").click()
    await_variable(lab, "rows", "alive")
    lab.run("sum(rows) + other + 100")
    lab.output("106")


def test_the_panel_shows_what_waits_or_is_lost_and_restores_nothing(lab):
    lab.new_notebook("Python (Redoubt)")
    lab.run("kept = 1")
    lab.run("import os; stream = (n for n in os.urandom(9))")
    lab.run("os.kill(-1, 9); os.abort()")
    lab.output("InterpreterCrashed")
    lab.run("next(stream)")
    lab.output("StateLost")
    open_panel(lab)
    await_variable(lab, "stream", "lost")
    await_variable(lab, "kept", "waiting")
    lab.run("%redoubt status")
    lab.output("Waiting to be restored: kept")


def test_many_cells_in_both_themes(lab):
    sources = ["v0 = 0", *(f"v{n} = v{n // 2} + v{n - 1} % 7" for n in range(1, 199)), "'the end'"]
    lab.run_notebook(sources, "the end")
    open_panel(lab)
    await_variable(lab, "v198", "alive")
    keep_picture(lab, "many-light")
    use_dark_theme(lab)
    assert len(lab.driver.find_elements(By.CSS_SELECTOR, ".rd-node")) == 200
    lab.find(".rd-node", "[4] ").click()
    await_cells(lab, "rd-needed", [0, 1, 2])
    await_cells(lab, "rd-user", list(range(4, 199)))


def test_the_debugger_stops_steps_and_goes_on_after_a_crash(lab):
    def run_first_to_breakpoint():
        first.find_element(By.CSS_SELECTOR, ".cm-content").click()
        keys = ActionChains(lab.driver).key_down(Keys.CONTROL).send_keys(Keys.ENTER)
        keys.key_up(Keys.CONTROL).perform()
        lab.find(".jp-DebuggerEditor-highlight", "b = a + 1")

    lab.new_notebook("Python (Redoubt)")
    lab.run("a = 41\nb = a + 1\nprint('b is', b)")
    lab.output("b is 42")
    first = lab.driver.find_element(By.CSS_SELECTOR, ".jp-CodeCell")
    lab.find('.jp-DebuggerBugButton[aria-disabled="false"]').click()
    lab.find(".jp-DebuggerVariables", "41")
    line = first.find_elements(By.CSS_SELECTOR, ".cm-line")[1]
    gutter = lab.wait.until(lambda _: first.find_element(By.CSS_SELECTOR, ".cm-breakpoint-gutter"))
    offset = line.rect["y"] + line.rect["height"] / 2 - gutter.rect["y"] - gutter.rect["height"] / 2
    ActionChains(lab.driver).move_to_element_with_offset(gutter, 0, offset).click().perform()
    lab.find(".jp-DebuggerBreakpoint")
    run_first_to_breakpoint()
    lab.find('[data-command="debugger:next"]').click()
    lab.find(".jp-DebuggerEditor-highlight", "print(")
    keep_picture(lab, "debugger")
    lab.find('[data-command="debugger:continue"]').click()
    await_output(lab, first, "b is 42")
    lab.run(CRASH)
    lab.output("InterpreterCrashed")
    run_first_to_breakpoint()
    lab.find('[data-command="debugger:continue"]').click()
    lab.output("b is 42")


def test_a_slider_and_a_subshell_console_answer_during_a_cell(lab):
    lab.new_notebook("Python (Redoubt)")
    lab.run(
        "import ctypes, time, ipywidgets as w\n"
        "slider, label, stop = w.IntSlider(), w.Label(), False\n"
        "def show(change):\n    label.value = f'at {change.new}'\n"
        "    if change.new == 2: ctypes.string_at(0)\n"
        "slider.observe(show, 'value'); w.VBox([slider, label])"
    )
    lab.run("print('running')\nwhile not stop: time.sleep(0.05)\nprint('stopped at', slider.value)")
    lab.output("running")
    lab.find(".noUi-handle").send_keys(Keys.RIGHT)
    lab.find(".widget-label", "at 1")
    ActionChains(lab.driver).context_click(lab.find(".jp-InputPrompt")).perform()
    lab.find('.lm-Menu-item[data-command="notebook:create-subshell-console"]').click()
    lab.find(".jp-CodeConsole-banner", "Redoubt")
    lab.find(".jp-CodeConsole-promptCell .cm-content").click()
    lab.driver.execute_cdp_cmd("Input.insertText", {"text": "stop = True; slider.value + 40"})
    keys = ActionChains(lab.driver).key_down(Keys.SHIFT).send_keys(Keys.ENTER)
    keys.key_up(Keys.SHIFT).perform()
    lab.find(".jp-CodeConsole .jp-OutputArea-output", "41")
    lab.output("stopped at 1")
    keep_picture(lab, "subshell")
    lab.find(".noUi-handle").send_keys(Keys.RIGHT)
    lab.find(".jp-LogConsoleStatusItem")  # which has the crash
    lab.find(".noUi-handle").send_keys(Keys.END)
    lab.find(".widget-label", "at 100")


def test_tab_completes_the_magic_and_an_empty_panel_is_dark(lab):
    lab.new_notebook("Python (Redoubt)")
    use_dark_theme(lab)
    open_panel(lab)
    lab.find(".rd-empty", "No change waits")
    keep_picture(lab, "empty-dark")
    lab.find(".jp-CodeCell .cm-content").click()
    ActionChains(lab.driver).send_keys("%redoubt re", Keys.TAB).perform()
    lab.find(".jp-Completer-item", "refresh")
