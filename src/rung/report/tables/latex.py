"""Any text as LaTeX that compiles with pdflatex, and with no package."""

import re
import unicodedata

from rung._core.text import printable

_TEXT = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    # After the \\ that ends a row, these would be read as its options.
    "[": "{[}",
    "*": "{*}",
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r'\texttt{"}',
}
_MATH = {
    "±": r"\pm",
    "\N{MINUS SIGN}": "-",
    "\N{MULTIPLICATION SIGN}": r"\times",
    "∞": r"\infty",
    "↑": r"\uparrow",
    "↓": r"\downarrow",
    "→": r"\rightarrow",
    "≤": r"\leq",
    "≥": r"\geq",
    "≠": r"\neq",
    "≈": r"\approx",
}
_GREEK = re.compile(
    r"GREEK (?:SMALL LETTER (?!OMICRON|FINAL)(?P<small>\w+)"
    r"|CAPITAL LETTER (?P<capital>GAMMA|DELTA|THETA|LAMDA|XI|PI|SIGMA|UPSILON|PHI|PSI|OMEGA))"
)
# What LaTeX's default fonts have: most Latin letters with accents, and common punctuation.
_IN_FONTS = re.compile(
    r"(?![ĦħĸĿŀŉŦŧ])[ -~¡-\u017e\u0218-\u021b\u2013\u2014\u2018\u2019\u201c\u201d†‡•…‰€™]"
)
_IN_T1_FONTS = "«»ÐðÞþĄąĘęĮįŊŋŲųĐđǪǫ\u02db\u201a\u201e\u2039\u203a"


def latex_text(text: str) -> str:
    plain = " ".join(printable(unicodedata.normalize("NFC", text)).split())
    escaped = "".join(map(_character, plain))
    return re.sub("-(?=-)", "-{}", escaped)  # Two hyphens would become a dash.


def _character(character: str) -> str:
    if character in _TEXT:
        return _TEXT[character]
    if character in _MATH:
        return f"${_MATH[character]}$"
    greek = _GREEK.fullmatch(unicodedata.name(character, ""))
    if greek and "\N{GREEK CAPITAL LETTER GAMMA}" <= character <= "ω":
        name = greek["small"].lower() if greek["small"] else greek["capital"].title()
        return f"$\\{name.replace('amda', 'ambda')}$"
    if _IN_FONTS.fullmatch(character) and character not in _IN_T1_FONTS:
        return character
    # A document that can set this letter shows it, and any other shows its number.
    number = f"{{[}}U+{ord(character):04X}]"
    is_set_up = rf"\ifcsname u8:\detokenize{{{character}}}\endcsname"
    if character in _IN_T1_FONTS:  # LaTeX knows these always, and has them only with that package.
        is_set_up = r"\ifcsname ver@fontenc.sty\endcsname"
    return rf"\ifdefined\Uchar {character}\else{is_set_up} {character}\else{number}\fi\fi{{}}"
