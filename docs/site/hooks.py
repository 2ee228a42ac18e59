"""Render mathematics to MathML while the site is built, so that it needs no script or network."""

import html
import re

from latex2mathml.converter import convert

_FORMS = [
    ("block", r'<(?:div|span) class="arithmatex">\\\[(.*?)\\\]</(?:div|span)>'),
    ("inline", r'<span class="arithmatex">\\\((.*?)\\\)</span>'),
    ("inline", r":math:<code>(.*?)</code>"),
]


def on_page_content(content, **_):
    """Replace each formula of a page."""
    for display, pattern in _FORMS:
        content = re.sub(
            pattern,
            lambda found, display=display: convert(html.unescape(found[1]), display=display),
            content,
            flags=re.DOTALL,
        )
    return content
