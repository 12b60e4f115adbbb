"""JupyterLab, used as a person would use it."""

from selenium.webdriver import Keys


def test_pick_the_kernel_plot_slide_interrupt_crash_and_go_on(lab):
    lab.new_notebook("Python (Redoubt)")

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
    lab.output("Your variables are back.")
    lab.output("285")

    lab.run("slider.widget")
    lab.find(".noUi-handle").send_keys(Keys.RIGHT)
    lab.output("square: 16")
