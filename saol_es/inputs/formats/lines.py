"""A stream of bytes as numbered lines of UTF-8, in blocks: large from a file, and prompt from a slow pipe."""

import codecs
import gzip
import io
import math
import os
import select
import time
import zlib
from collections.abc import Iterator
from typing import Self

import numpy as np
import pyarrow as pa
from attrs import evolve, frozen

from saol_es.inputs.request import Request
from saol_es.model.errors import InputError
from saol_es.model.events import Ints
from saol_es.model.limits import MAX_LINE_BYTES
from saol_es.model.options import Option, Phrase

BLOCK_BYTES = 8 << 20
TOO_LONG = f"it is longer than the limit of {MAX_LINE_BYTES:,} bytes."
_PIPE_WAIT_SECONDS = 0.1
_NEARLY_DONE = 0.99

File = io.BufferedReader | io.BufferedRandom


@frozen(eq=False)
class Lines:
    """Whole lines, each ended by a line feed."""

    data: bytes
    # Where each line starts in `data`, and where the last ends.
    bounds: Ints
    numbers: Ints
    # This is 1 only for the last lines of the source.
    progress: float | None = None
    # Whether the source stopped without ending the last of these.
    is_unended: bool = False

    @classmethod
    def split(cls, data: bytes, first_number: int) -> Self:
        """Whatever follows the last line feed is left out."""
        bounds = np.append(0, np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1)
        return cls(data, bounds, first_number + np.arange(len(bounds) - 1))

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, row: int) -> bytes:
        return self.data[self.bounds[row] : self.bounds[row + 1]].rstrip(b"\r\n")

    def __contains__(self, part: bytes) -> bool:
        return self.data.find(part, self.bounds[0], self.bounds[-1]) >= 0

    def slice(self, start: int, stop: int | None = None) -> Self:
        stop = len(self) if stop is None else min(stop, len(self))
        return evolve(
            self,
            bounds=self.bounds[start : stop + 1],
            numbers=self.numbers[start:stop],
            is_unended=self.is_unended and stop == len(self),
            progress=self.progress
            if stop == len(self) or self.progress is None
            else min(self.progress, _NEARLY_DONE),
        )

    def followed_by(self, later: Self) -> Self:
        if not len(self):
            return later
        joined = self.split(b"".join([self.view(), later.view()]), int(self.numbers[0]))
        return evolve(joined, progress=later.progress, is_unended=later.is_unended)

    def view(self) -> memoryview:
        return memoryview(self.data)[self.bounds[0] : self.bounds[-1]]

    def for_arrow(self) -> pa.BufferReader:
        # Arrow's threads may free their input late, and one that frees Python's memory at exit aborts.
        buffer = pa.allocate_buffer(len(self.view()))
        np.frombuffer(buffer, np.uint8)[:] = np.frombuffer(self.view(), np.uint8)
        return pa.BufferReader(buffer)

    def longest(self) -> int:
        return int(np.diff(self.bounds).max(initial=0))

    def arrow_block_size(self) -> int:
        """Small enough to share out among Arrow's threads, and large enough for any line."""
        return max(1 << 19, 64 * self.longest())

    def text(self, row: int) -> str:
        """Of a line past the limit, only the start."""
        line = self[row]
        return (line[:1_000] if len(line) > MAX_LINE_BYTES else line).decode(errors="replace")


def undecodable(request: Request) -> Phrase:
    return (
        f"it is not {request.dialect.encoding or 'UTF-8'} text. Name its encoding with ",
        *(Option("encoding"), ", such as cp1252 or utf-16. If it is compressed, and not by gzip, unpack it."),
    )


def read_lines(file: File, request: Request) -> Iterator[Lines]:
    """Split a file or pipe, gzipped or not, with a line feed for each kind of line end.

    The last block may have no lines.
    """
    size, codec = os.fstat(file.fileno()).st_size if file.seekable() else 0, request.dialect.codec
    stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(codec)(), translate=True)
    number, unended, is_last = 1, b"", False
    try:
        while not is_last:
            block, is_last = _block(stream, file)
            data = unended + decoder.decode(block, is_last).encode()
            is_unended = is_last and data[-1:] not in b"\n"
            lines = Lines.split(data + b"\n" * is_unended, number)
            # A line past the limit loses its middle, but stays past it.
            number, unended = number + len(lines), data[lines.bounds[-1] :][: MAX_LINE_BYTES + 1]
            if len(lines) or is_last:
                progress = 1.0 if is_last else min(file.tell() / size, _NEARLY_DONE) if size else None
                yield evolve(lines, progress=progress, is_unended=is_unended)
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            number += error.object[: error.start].decode(codec, "replace").count("\n")
        raise InputError(*undecodable(request), place=request.place(number)) from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{request.source} is gzipped, but cut off or damaged: {error}.") from None


def _block(stream: File | gzip.GzipFile, file: File) -> tuple[bytes | bytearray, bool]:
    """Some bytes, and whether they are the last. A pipe's block waits only a moment to be filled."""
    if file.seekable():
        return stream.read(BLOCK_BYTES), not stream.peek(1)
    block, deadline = bytearray(), math.inf
    while piece := stream.read1(1 << 16):
        block += piece
        deadline = min(deadline, time.monotonic() + _PIPE_WAIT_SECONDS)
        wait = deadline - time.monotonic()
        # Windows cannot wait on a pipe, so there each read is a block.
        if (
            len(block) >= BLOCK_BYTES
            or wait <= 0
            or os.name == "nt"
            or not select.select([file], [], [], wait)[0]
        ):
            break
    return block, not piece
