"""Whatever the names and labels, the tables compile under pdfLaTeX with no package."""

import subprocess

import numpy as np
import pytest

from mcfit.analysis.summary import summarize
from mcfit.output.text import latex
from mcfit.output.text.latex import latex_label, latex_text
from mcfit.output.text.summary import STYLES, Contents, render_summary
from tests.support.made_chains import chain_of

LABELS = [
    *("CO₂ at −20 °C, ≥ 5 Å⁻¹", "試料 ①", "Größe, ą, ½ ℃", r"100% of $5 & #1_{x}^~\ [a]*"),
    *(
        r"$\Gamma_{\rm tot}$ (MeV)",
        r"$\frac{a}{\sqrt{b}}$",
        r"$a^b^c$",
        r"$\mathbb{R}$",
        "$$",
        r"$\frac{$",
        "$é$",
    ),
]


def compile_latex(folder, body):
    document = rf"\documentclass{{article}}\begin{{document}}{body}" + "\n" + r"\end{document}"
    (folder / "table.tex").write_text(document, encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "table.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-1000:]


def test_every_table_and_character_compiles(tmp_path):
    rng = np.random.default_rng(0)
    columns = {
        label: 10.0 ** (5 * index - 25) * rng.normal(9, 1, (4, 500)) for index, label in enumerate(LABELS)
    }
    summary = summarize(chain_of(columns | {"two": rng.normal(rng.choice([0, 50], (4, 500)))}))
    labels = dict(zip(LABELS, LABELS, strict=True))
    tables = [
        render_summary(summary, "latex", Contents(True, style=style, labels=labels)) for style in STYLES
    ]
    codes = [*range(32, 0x500), *range(0x1E00, 0x2300)]
    commands = [latex_label(rf"$\{name}$") for name in latex.LATEX_SYMBOLS]
    compile_latex(tmp_path, "\n\n".join([*tables, *(latex_text(chr(code)) for code in codes), *commands]))


def test_signs_and_scripts_keep_their_meaning():
    assert latex_text("CO₂ ≥ −20 °C") == r"CO\textsubscript{2} $\geq$ $-$20 $^\circ$C"


@pytest.mark.parametrize("label", [r"$\input{notes}$", "$^^5cinput{notes}$", r"\input{notes}", "$a%b$"])
def test_a_label_runs_no_command(label):
    assert latex_label(label) == latex_text(label)
