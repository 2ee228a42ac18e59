"""Lines of words and mathematics, which can be written as text, Markdown or LaTeX."""

import re
from dataclasses import dataclass

_PLAIN_SYMBOLS = {
    r"^\top": "'",
    r"\,": " ",
    r"\succeq": ">=",
    r"\preceq": "<=",
    r"\ge": ">=",
    r"\le": "<=",
    r"\langle ": "<",
    r" \rangle": ">",
    r"\lVert ": "||",
    r" \rVert": "||",
    r"\times": "x",
    r"\cdot": "*",
    r"\circ": "*",
    "\\": "",
    "{": "(",
    "}": ")",
}
_MATH_ESCAPES = {c: "\\" + c for c in "_%#&${} "} | {
    "\\": r"\backslash ",
    "^": r"{}^\wedge ",
    "~": r"\sim ",
    "<": " < ",
}


@dataclass(frozen=True)
class Math:
    """A formula, in plain text and in LaTeX."""

    text: str
    latex: str


@dataclass(frozen=True)
class Words:
    """Text that is never read as markup. All that comes from a user is wrapped in this."""

    text: str


Line = tuple[Math | Words, ...]


def math(*parts: str | Math | float) -> Math:
    """Join formulas, numbers and LaTeX. Plain text is derived from the LaTeX, so the two agree."""
    pieces = [
        p if isinstance(p, Math) else Math(_plain(p), p) if isinstance(p, str) else _number(p)
        for p in parts
    ]
    return Math("".join(p.text for p in pieces), "".join(p.latex for p in pieces))


def total(terms: list[Math]) -> Math:
    """The sum of some formulas, with no plus before a minus."""
    parts: list[str | Math] = [terms[0]]
    for term in terms[1:]:
        negative = term.text.startswith("-") and term.latex.startswith("-")
        parts += [" - ", Math(term.text[1:], term.latex[1:])] if negative else [" + ", term]
    return math(*parts)


def verbatim(text: str) -> Math:
    """A formula that has no LaTeX of its own."""
    text = " ".join(text.split())
    return Math(text, r"\mathtt{" + text.translate(str.maketrans(_MATH_ESCAPES)) + "}")


def line(*parts: str | Math | Words) -> Line:
    """Join spans, and strings of our own in which dollar signs enclose LaTeX."""
    spans: list[Math | Words] = []
    for part in parts:
        if isinstance(part, str):
            spans += [math(s) if n % 2 else Words(s) for n, s in enumerate(part.split("$"))]
        else:
            spans.append(part)
    return tuple(spans)


def counted(n: int, one: str, many: str = "") -> str:
    """A number and its noun."""
    return f"{n:,} {one if n == 1 else many or one + 's'}"


def _number(value: float) -> Math:
    text = f"{value:.10g}"
    digits, _, exponent = text.partition("e")
    return Math(text, rf"({digits} \cdot 10^{{{int(exponent)}}})" if exponent else text)


def _plain(latex: str) -> str:
    text = re.sub(r"\\(?:mathrm|mathbf|operatorname|text)\{([^{}]*)\}", r"\1", latex)
    text = re.sub(r"([_^])\{(-?\w+)\}", r"\1\2", text)
    for symbol, plain in _PLAIN_SYMBOLS.items():
        text = text.replace(symbol, plain)
    return re.sub(" +", " ", text)
