"""Text that is read block by block: from its file if that needs no change, else from memory."""

import codecs
import io
import os
import re
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from cvxmetric.io._bytes import MAGICS

# A block stays in the processor's cache while it is searched several times.
_BLOCK_BYTES = 1 << 18
_HEAD_BYTES = 1_000_000
_WRAPPINGS = (b"```", b"sep=", b'"sep=')


class Text:
    """UTF-8 without NUL, whose lines end in LF or CRLF. `origin` is the text, or its file's path.

    `head` and `tail` are its two ends. A file that holds anything else raises `ValueError`.
    """

    def __init__(self, origin: bytes | str) -> None:
        self._origin = origin
        with self._open() as stream:
            self.head = stream.read(_HEAD_BYTES).removeprefix(codecs.BOM_UTF8)
        if isinstance(origin, str) and self.head.startswith(MAGICS + _WRAPPINGS):
            raise ValueError("the file must be unpacked")
        self.size, self.tail, self.has_quotes = 0, b"", False
        for block in self.blocks():
            if isinstance(origin, str):
                _require_plain(block)
            self.size, self.tail = self.size + len(block), block
            self.has_quotes = self.has_quotes or b'"' in block

    @staticmethod
    def in_place(path: str) -> "Text | None":
        """The file's text, if it can be used as it is."""
        try:
            return Text(os.path.realpath(path)) if path != "-" and os.path.isfile(path) else None
        except (OSError, ValueError, MemoryError):  # loading it whole will mend or name the fault
            return None

    @staticmethod
    def unwrapped(utf8: bytes) -> tuple["Text", str | None]:
        """Blank out a Markdown code fence and Excel's ``sep=;`` line; return that delimiter too."""
        data = utf8.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if data.startswith(b"```"):
            data = re.sub(rb"(?m)^```\w* *$", b"", data)
        if declared := re.match(rb'"?sep=([\t -~])"?[,;]*(?=\n)', data):
            return Text(data[declared.end() :]), declared[1].decode()
        return Text(data), None

    def for_pandas(self) -> str | io.BytesIO:
        """The path if there is one, since recent pandas then reads on several threads."""
        return self._origin if isinstance(self._origin, str) else io.BytesIO(self._origin)

    def lines(self) -> Iterator[str]:
        """Each line, ending in LF."""
        with io.TextIOWrapper(self._open(), "utf-8-sig") as stream:
            yield from stream

    def blocks(self, skip_lines: int = 0) -> Iterator[bytes]:
        """Runs of whole lines."""
        with self._open() as stream:
            for _ in range(skip_lines):
                stream.readline()
            while block := stream.read(_BLOCK_BYTES):
                yield block + stream.readline()

    def _open(self) -> BinaryIO:
        origin = self._origin
        return open(origin, "rb") if isinstance(origin, str) else io.BytesIO(origin)


def _require_plain(block: bytes) -> None:
    codes = np.frombuffer(block + b" ", np.uint8) if b"\r" in block else np.zeros(0)
    if b"\0" in block or ((codes[:-1] == ord("\r")) & (codes[1:] != ord("\n"))).any():
        raise ValueError("the text has a NUL, or a line that ends in CR alone")
    if not block.isascii():
        block.decode()
