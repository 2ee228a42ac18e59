"""Warnings and errors on standard error, in the command line's words."""

import re
import shutil
import sys
import textwrap
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from cvxmetric.cli._output import discard, printable
from cvxmetric.errors import CvxmetricWarning, InputError

# The library names its arguments and functions; here the same things are flags.
_PHRASES = {
    ", or go on with warm_start=": "",
    "time_limit": "--time-limit",
    "Raise tol": "Raise --tol",
    "larger tol": "larger --tol",
    "correction='cailliez' or 'lingoes'": "--correction cailliez or lingoes",
    "missing='complete'": "--complete",
    "n_components=": "--dims ",
    "n_components": "--dims",
    **{f"{name} is": f"--{name} is" for name in ("folds", "pull", "bounds")},
    "n_neighbors": "--neighbors",
    "max_rows": "--max-rows",
    "Set shrinkage to": "Set --shrinkage to",
    "See the notes.": "Raise --time-limit, if one is set.",
    "check that y holds": "check that the --label column holds",
    "use cm.ldml": "use --method ldml",
    "Check that y holds": "Check that the --label column holds",
}
_KEYWORD = r"\b(trace|ridge|shrinkage|solver|structure|correction)=(?:'(\w+)'|(?![\w']))"
# Quoted text and file names are the user's. Matching them first keeps the phrases out of them.
_USERS_TEXT = r"(?<!\w)'[^']*'|(?<!\S)\S*(?:/|\.\w)\S*"
_PYTHON = re.compile("|".join([_USERS_TEXT, *map(re.escape, _PHRASES), _KEYWORD]))


def in_flags(message: str) -> str:
    """A library message with flags for Python arguments."""

    def flag(found: re.Match[str]) -> str:
        if found[1]:
            return f"--{found[1]} {found[2] or ''}".strip()
        return _PHRASES.get(found[0], found[0])

    return _PYTHON.sub(flag, message)


def tell(kind: str, message: str) -> None:
    """Write a message to standard error: on one line for a log, wrapped for a terminal."""
    text = f"{kind}: {printable(message)}"
    if sys.stderr.isatty():
        width = min(shutil.get_terminal_size().columns, 100)
        # The prefix clears what is left of a progress bar.
        text = "\r\x1b[K" + textwrap.fill(
            text, width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
        )
    try:
        print(text, file=sys.stderr, flush=True)
    except OSError:
        discard(sys.stderr)


@contextmanager
def warnings_told() -> Iterator[None]:
    """Show each warning once, without the source line that Python would add."""
    told: set[str] = set()

    def show(message: Warning | str, *_: object) -> None:
        if (text := in_flags(str(message))) not in told:
            told.add(text)
            tell("warning", text)

    with warnings.catch_warnings():
        warnings.simplefilter("always", CvxmetricWarning)
        warnings.showwarning = show  # type: ignore[assignment]
        yield


@contextmanager
def reworded(reword: Callable[[str], str]) -> Iterator[None]:
    """Pass the warnings and the error of a block through `reword`."""
    with warnings.catch_warnings():
        show = warnings.showwarning
        warnings.showwarning = lambda message, *rest: show(reword(str(message)), *rest)
        try:
            yield
        except InputError as error:
            raise type(error)(reword(str(error))) from error
