"""Run the manual's pages on their real data, and refresh their printed output and their pictures.

    python benchmarks/manual.py [PAGE ...]

A block of `text` is output of the code before it. Each of its paragraphs is replaced by the printed
paragraph that starts with the same two words. Figures in the prose are not touched, so read
`git diff` afterwards. The screenshot needs Chromium.
"""

import contextlib
import io
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import matplotlib.pyplot as plt
import torch
from common import CEMENT, DATA, HERE, OUT

from rung.methods import functional

DOCS = HERE.parent / "docs"
BLOCK = re.compile(r"(<!-- needs [^\n]* -->\n)?```(python|sh|text)\n(.*?)```", re.DOTALL)
ESSAYS, IDRID = DATA / "text/asap/essays.csv", DATA / "idrid"
INPUTS = {
    "README": [],
    "survey": [DATA / "tables/flying_etiquette/flying-etiquette.csv"],
    "retinopathy": [IDRID],
    "essays": [ESSAYS],
    "linear": [DATA / "repeated/schizophrenia.csv"],
    "own-model": [CEMENT],
    "existing-model": [CEMENT],
    "raters": [DATA / "raters/anesthesia.csv", ESSAYS],
    "targets": [IDRID],
}


def printed_by(language, code, names):
    if language == "sh":
        line = ["bash", "-c", code]
        return subprocess.run(
            line, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ).stdout
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(code, names)
    return printed.getvalue()


def opening(paragraph):
    return re.findall(r"[A-Za-z_]+", paragraph)[:2]


def wrapped(paragraph):
    """Notes are folded, as a terminal would fold them. Tables are left as they are."""
    return "\n".join(
        line if "  " in line or line.startswith("|") else textwrap.fill(line, 80)
        for line in paragraph.splitlines()
    )


def refreshed(shown, printed):
    printed = re.sub(r" +$", "", printed, flags=re.MULTILINE)
    paragraphs = {tuple(opening(each)): each for each in printed.strip("\n").split("\n\n")}
    wanted = [tuple(opening(each)) for each in shown.split("\n\n")]
    if missing := [each for each in wanted if each not in paragraphs]:
        sys.exit(f"No paragraph starts with {missing} in:\n{printed}")
    return "\n\n".join(wrapped(paragraphs[each]) for each in wanted)


def run(page):
    names, printed = {}, ""

    def replaced(block):
        nonlocal printed
        is_skipped, language, code = block.groups()
        if language == "text":
            return f"```text\n{refreshed(code, printed)}\n```"
        if not is_skipped:
            printed = printed_by(language, code, names)
            print(printed, file=sys.stderr)
        return block[0]

    page.write_text(BLOCK.sub(replaced, page.read_text()))


def screenshot(page, picture, height):
    flags = ["--headless", "--no-sandbox", "--hide-scrollbars", f"--window-size=1000,{height}"]
    subprocess.run(["chromium", *flags, f"--screenshot={picture}", Path(page).resolve().as_uri()])


def keep_pictures(name):
    """A page shows `pictures/PAGE-NAME.png`, and its code has written `NAME.png` somewhere."""
    if name == "survey":
        screenshot("runs/recline/report.html", "report.png", 560)
    text = (DOCS / f"{name}.md").read_text()
    for picture in re.findall(rf"pictures/{name}-(\w+\.png)", text):
        shutil.copy(next(Path().rglob(picture)), DOCS / f"pictures/{name}-{picture}")


def why_order_matters():
    guesses = {
        "A near miss": [0.02, 0.03, 0.1, 0.6, 0.25],
        "A far miss": [0.6, 0.1, 0.03, 0.02, 0.25],
    }
    figure, axes = plt.subplots(1, 2, figsize=(8, 3), sharey=True, layout="constrained")
    for axis, (title, probs) in zip(axes, guesses.items(), strict=True):
        logits, truth = torch.tensor([probs]).log(), torch.tensor([4])
        plain, ordinal = functional.ce_loss(logits, truth), functional.exp_mse_loss(logits, truth)
        axis.bar(
            ["none", "mild", "moderate", "severe", "worst\n(the truth)"],
            probs,
            color=[*["0.7"] * 4, "C0"],
        )
        axis.set_title(f"{title}\ncross-entropy {plain:.2f}, exp-MSE {ordinal:.2f}")
        axis.spines[["top", "right"]].set_visible(False)
    axes[0].set_ylabel("Predicted probability")
    figure.savefig(DOCS / "pictures/order.png", dpi=100)


why_order_matters()
for name in sys.argv[1:] or INPUTS:
    folder = OUT / "manual" / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for source in INPUTS[name]:
        (folder / source.name).symlink_to(source)
    with contextlib.chdir(folder):
        if name == "README":
            run(HERE.parent / "README.md")
        else:
            run(DOCS / f"{name}.md")
            keep_pictures(name)
