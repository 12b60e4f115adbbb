"""The manual's examples in Python."""

import re

from harness import ROOT


def list_examples(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def promised_by(example):
    """What it prints, as the comments on its `print` lines have it."""
    return "".join(f"{text}\n" for text in re.findall(r"print\(.*\)  # (.*)", example))
