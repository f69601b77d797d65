"""How the time of each regular expression in Rung grows when a text is ten times as long.

A pattern that goes back over its text takes a hundred times as long, and one long cell then stalls
a server. The patterns are found in the source, and tried on repeats of short pieces.
"""

import ast
import re
import timeit
from importlib import import_module
from itertools import product
from pathlib import Path

from common import show

import rung

PIECES = ["1", "0", "a", " ", "1.", "1,", "111,", "1 ", "a ", "a-", "(", " (", '"', ",", ":1", "aa"]
STARTS, ENDS = ["", "1", "jan ", "neither ", '"', "@attribute "], ["", "x!"]
SHORT, WORST_RATIO = 300, 30
ANCHORED = {"fullmatch": "fullmatch", "match": "match", "_matches": "fullmatch"}
SEARCHING = ("search", "sub", "findall", "finditer", "contains", "extract", "replace", "count")


def calls_in(path):
    """Each call's line, how it applies its pattern, and the pattern's expression."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if not (isinstance(node, ast.Call) and node.args):
            continue
        owner, _, name = ast.unparse(node.func).rpartition(".")
        if name not in (*ANCHORED, *SEARCHING):
            continue
        if name == "_matches":
            expression = ast.unparse(node.args[1])
        elif owner == "re" or owner.endswith(".str"):
            expression = ast.unparse(node.args[0])
        else:
            expression = owner  # A compiled pattern, if it is one.
        if name != "replace" or "regex=True" in ast.unparse(node):
            yield node.lineno, ANCHORED.get(name, "findall"), expression


def patterns():
    root = Path(rung.__file__).parent
    for path in sorted(root.rglob("*.py")):
        for line, method, expression in calls_in(path):
            module = import_module(".".join(path.relative_to(root.parent).with_suffix("").parts))
            try:
                pattern = re.compile(eval(expression, vars(module)))
            except (NameError, SyntaxError, TypeError, re.error):
                continue  # It is made of local names, or is no pattern.
            if isinstance(pattern.pattern, str):
                yield f"{path.relative_to(root)}:{line}", getattr(pattern, method)


def growth(apply):
    """The largest ratio of times, and the text that gave it."""

    def seconds(start, piece, end, count):
        text = start + piece * count + end
        return min(timeit.repeat(lambda: apply(text), number=1, repeat=3))

    worst = 0, ""
    for parts in product(STARTS, PIECES, ENDS):
        if (long := seconds(*parts, 10 * SHORT)) > 1e-3:  # Shorter times are mostly noise.
            worst = max(worst, (long / seconds(*parts, SHORT), repr(parts)))
    return worst


if __name__ == "__main__":
    found = {place: growth(apply) for place, apply in patterns()}
    slow = [[place, *each] for place, each in found.items() if each[0] > WORST_RATIO]
    print(f"Of {len(found)} uses of a pattern, {len(slow)} grow over {WORST_RATIO} times.")
    show(["Place", "Growth", "Start, repeated piece and end"], slow)
