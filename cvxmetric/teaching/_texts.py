"""What a term says of itself, with its own numbers filled in."""

import re
from dataclasses import fields, is_dataclass
from numbers import Real
from typing import Any

from cvxmetric.model.terms import Term
from cvxmetric.teaching._markup import Math, math, verbatim

_MATHEMATICS = {"value", "values", "dual", "intercepts", "slopes", "matrix", "lowest"}


def said(term: Term, attribute: str) -> Any:
    """A text of the term; none if it was inherited by a subclass that changed the mathematics."""
    for owner in (term, *type(term).__mro__):
        if attribute in vars(owner):
            return getattr(term, attribute)
        if _MATHEMATICS & vars(owner).keys():
            break
    return ""


def formula(term: Term, *, dual: bool = False, diagonal: bool = False) -> Math | None:
    """The term's formula or its part in the dual, if it has that text."""
    text = said(term, "dual_formula" if dual else "formula")
    latex = said(term, "dual_latex" if dual else "latex")
    if not text:
        return None
    if not diagonal:
        text, latex = (_without_diag(form) for form in (text, latex))
    for name, value in parameters(term).items():
        text, latex = _filled(text, latex, name, value)
    return Math(text, latex) if latex else verbatim(text)


def call(term: Term, arguments: str, method: str = "") -> Math:
    """Stands for a formula that the term does not give: the name of the code that computes it."""
    return math(verbatim(type(term).__name__ + (method and f".{method}")), f"({arguments})")


def parameters(term: Term) -> dict[str, float]:
    """The term's numeric settings."""
    names = [field.name for field in fields(term)] if is_dataclass(term) else vars(term)
    values: dict[str, Any] = {n: getattr(term, n) for n in names if not n.startswith("_")}
    return {name: float(value) for name, value in values.items() if isinstance(value, Real)}


def _filled(text: str, latex: str, name: str, value: float) -> tuple[str, str]:
    marked = rf"\mathrm{{{name}}}"
    if value == 0:
        text, latex = text.removesuffix(f" + {name}"), latex.removesuffix(f" + {marked}")
    number = math("(", value, ")") if value < 0 else math(value)
    return re.sub(rf"\b{re.escape(name)}\b", number.text, text), latex.replace(marked, number.latex)


def _without_diag(form: str) -> str:
    return re.sub(r"(?:\\operatorname\{Diag\}|\bDiag)\(([^()]*)\)", r"\1", form)
