"""Text and numbers for LaTeX. Whatever they hold, they compile under pdfLaTeX with no package."""

import re
import unicodedata

from mcfit.output.text.escaping import visible

_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma varsigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
_SIGNS = (
    "pm mp times div cdot leq geq neq approx sim simeq equiv propto ll gg infty partial nabla surd sum int "
    "rightarrow leftarrow leftrightarrow rightleftharpoons parallel perp odot oplus star prime ell hbar "
    "langle rangle circ in"
)
GREEK = dict(zip(_GREEK_NAMES.split(), "αβγδεζηθικλμνξπρσςτυφχψωΓΔΘΛΞΠΣΥΦΨΩ", strict=True))
# The characters that only mathematics has, by the name of their command.
LATEX_SYMBOLS = GREEK | dict(zip(_SIGNS.split(), "±∓×÷·≤≥≠≈∼≃≡∝≪≫∞∂∇√∑∫→←↔⇌∥⊥⊙⊕⋆′ℓℏ⟨⟩∘∈", strict=True))
_CHARACTERS = {
    **{character: rf"$\{name}$" for name, character in LATEX_SYMBOLS.items()},
    **{character: "\\" + character for character in "$_%&#{}"},
    **{character: f"${character}$" for character in "<>|"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "−": "$-$",
    "∆": r"$\Delta$",
    "°": r"$^\circ$",
    # Bare, these would be read as options of the \\ that ends the row before.
    "[": "{[}",
    "*": "{*}",
    # LaTeX knows these as they are.
    **{character: character for character in "ßæÆøØœŒłŁ§©£€‰–—‘’“”"},
}
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)
_SCRIPTS = {"<super>": "textsuperscript", "<sub>": "textsubscript"}
# Beside the symbols, what a label's mathematics may use. Any other command might fail, or read a file.
_LAYOUT = (
    "frac sqrt mathrm mathit mathbf mathcal mathsf rm bar hat dot ddot tilde vec overline left right log ln "
    "exp sin cos tan min max le ge to varepsilon varphi vartheta dagger ast"
)


def latex_text(text: str) -> str:
    return "".join(map(_character, unicodedata.normalize("NFC", visible(text))))


def _character(character: str) -> str:
    """Write a character as itself, by its command, or from the parts that Unicode gives it."""
    if character in _CHARACTERS or character.isascii():
        return _CHARACTERS.get(character, character)
    kind = unicodedata.decomposition(character).partition(" ")[0]
    parts = unicodedata.normalize("NFKD", character)
    if kind in _SCRIPTS:
        return rf"\{_SCRIPTS[kind]}{{{latex_text(parts)}}}"
    if len(parts) == 2 and parts[0].isascii() and parts[1] in _ACCENTS:
        return rf"\{_ACCENTS[parts[1]]}{{{_character(parts[0])}}}"
    if (composed := unicodedata.normalize("NFKC", character)) != character:
        return latex_text(composed)
    # XeLaTeX and LuaLaTeX can set any script. pdfLaTeX gets the character's number.
    return rf"\ifdefined\Umathchar {character}\else {{[}}U+{ord(character):04X}]\fi{{}}"


def latex_label(label: str) -> str:
    """Keep the mathematics between a label's dollar signs, if it is sound; else the label is text."""
    parts = visible(label).split("$")
    if len(parts) % 2 == 0 or not all(map(_is_sound, parts[1::2])):
        return latex_text(label)
    return "".join(f"${part}$" if index % 2 else latex_text(part) for index, part in enumerate(parts))


def _is_sound(mathematics: str) -> bool:
    from matplotlib.mathtext import MathTextParser

    commands = re.findall(r"\\([A-Za-z]+|[^,;! %{}|])", mathematics)
    # TeX reads ^^5c as a backslash.
    if not mathematics.isascii() or re.search(r"\^\^|(?<!\\)%|[#&]|^$", mathematics):
        return False
    try:
        MathTextParser("path").parse(f"${mathematics}$")
    except (ValueError, RecursionError):
        return False
    return set(commands) <= {*LATEX_SYMBOLS, *_LAYOUT.split()}


def latex_numbers(text: str) -> str:
    """Set rounded numbers, such as '1.2e-23 ± 3e-25' or '(1.2 +0.3 −0.2)e-23', as mathematics."""
    if not re.fullmatch(r"[-−+±\d.,e ()]*\d", text):
        return "--" if text == "-" else latex_text(text)
    text = re.sub(r" \+(\S+) −([^\s)]+)", r"^{+\1}_{-\2}", text)
    text = re.sub(r"e([-+]\d+)", lambda found: rf"\times10^{{{int(found[1])}}}", text)
    return "$" + text.replace("±", r"\pm").replace(",", "{,}") + "$"


def without_mathematics(label: str) -> str:
    """Write a label's mathematics in plain characters, for a terminal or a spreadsheet."""

    def plain(found: re.Match[str]) -> str:
        text = re.sub(r"\\([A-Za-z]+) ?|\\[,;! ]", lambda command: _plain_command(command[1]), found[1])
        return re.sub(r"[{}]", "", text)

    return re.sub(r"\$([^$]+)\$", plain, label)


def _plain_command(name: str | None) -> str:
    if name is None:
        return " "
    is_layout = name.startswith(("math", "rm", "left", "right"))
    return LATEX_SYMBOLS.get(name, "" if is_layout else name)
