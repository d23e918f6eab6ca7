"""Reading the manual's Markdown."""

import re


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def run_test(example, maxcompute):
    """Call the one test function that an example defines."""
    exec(example, names := {})
    [test] = [names[name] for name in names if name.startswith("test_")]
    test(maxcompute)
