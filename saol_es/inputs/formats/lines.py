"""A stream of bytes as numbered lines of UTF-8, in blocks: large from a file, and prompt from a slow pipe."""

import codecs
import gzip
import io
import os
import select
import time
import zlib
from collections.abc import Iterable, Iterator
from typing import Self

import numpy as np
import pyarrow as pa
from attrs import evolve, frozen

from saol_es.inputs.request import Request
from saol_es.inputs.rows import Reject
from saol_es.model.errors import InputError
from saol_es.model.events import Ints
from saol_es.model.limits import MAX_LINE_BYTES
from saol_es.model.options import Option, Phrase

BLOCK_BYTES = 8 << 20
TOO_LONG = f"it is longer than the limit of {MAX_LINE_BYTES:,} bytes."
_PIPE_WAIT_SECONDS = 0.1
_PIPE_READ_BYTES = 1 << 16
_KEPT_OF_LONG_LINE = 1_000
_NEARLY_DONE = 0.99
_STRIP_BYTES = 1 << 19
_ARROW_BLOCK_BYTES = 1 << 19
_LF = ord("\n")
_GZIP_ERRORS = (EOFError, zlib.error, gzip.BadGzipFile)

File = io.BufferedReader | io.BufferedRandom
# Bytes, and whether they are the last of their source.
_Block = tuple[bytes, bool]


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
    def split(cls, data: bytes, first_number: int, stop: int | None = None) -> Self:
        codes = np.frombuffer(data, np.uint8)[:stop]
        # In strips that stay in the processor's cache.
        ends = [
            np.flatnonzero(codes[start : start + _STRIP_BYTES] == _LF) + (start + 1)
            for start in range(0, len(codes), _STRIP_BYTES)
        ]
        bounds = np.concatenate([[0], *ends])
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
        return max(_ARROW_BLOCK_BYTES, 64 * self.longest())

    def text(self, row: int) -> str:
        line = self[row]
        return (line[:_KEPT_OF_LONG_LINE] if len(line) > MAX_LINE_BYTES else line).decode(errors="replace")

    def reject(self, row: int, request: Request, cause: str | Phrase) -> Reject:
        return Reject(int(self.numbers[row]), cause, self.text(row), request.place(self.numbers[row]))


def undecodable(request: Request) -> Phrase:
    encoding = request.dialect.encoding or "UTF-8"
    return (
        f"it is not {encoding} text. Name its encoding with ",
        Option("encoding"),
        ", such as cp1252 or utf-16.",
    )


def read_lines(file: File, request: Request) -> Iterator[Lines]:
    """Split a file or pipe, gzipped or not. A line past the limit is cut short, but stays past it."""
    size = os.fstat(file.fileno()).st_size if file.seekable() else 0
    stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
    blocks = _file_blocks(file) if size and stream is file else _gathered(stream, file)
    number, unended = 1, b""
    is_skipping = False
    try:
        for block, is_last in _decoded(blocks, request.dialect.codec):
            if is_skipping:
                _, line_feed, block = block.partition(b"\n")
                is_skipping = not line_feed
            data = unended + block
            stop = data.rfind(b"\n") + 1
            unended = data[stop:]
            is_unended = bool(unended) and (is_last or len(unended) > MAX_LINE_BYTES)
            if is_unended:
                data, stop, unended, is_skipping = data + b"\n", len(data) + 1, b"", True
            if stop:
                lines = Lines.split(data, number, stop)
                number += len(lines)
                progress = 1.0 if is_last else min(file.tell() / size, _NEARLY_DONE) if size else None
                yield evolve(lines, progress=progress, is_unended=is_unended)
    except UnicodeError:
        raise InputError(*undecodable(request), place=request.place(number)) from None
    except _GZIP_ERRORS as error:
        raise InputError(
            f"the gzip data is cut off or damaged ({error}).", place=request.place(number)
        ) from None


def _file_blocks(file: File) -> Iterator[_Block]:
    """Blocks that end with a line where they can, which saves joining them afterwards."""
    is_last = False
    while not is_last:
        start = file.tell()
        file.seek(start + BLOCK_BYTES)
        size = BLOCK_BYTES + len(file.readline(MAX_LINE_BYTES))
        file.seek(start)
        block = file.read(size)
        is_last = not file.peek(1)
        yield block, is_last


def _gathered(stream: io.BufferedIOBase, file: File) -> Iterator[_Block]:
    """Small reads gathered into blocks. A pipe's block waits only a moment to be filled."""
    is_pipe = not file.seekable()
    is_last = False
    while not is_last:
        pieces: list[bytes] = []
        size, deadline = 0, None
        try:
            while size < BLOCK_BYTES and not is_last:
                pieces.append(stream.read1(_PIPE_READ_BYTES))
                size += len(pieces[-1])
                is_last = not pieces[-1]
                deadline = deadline or time.monotonic() + _PIPE_WAIT_SECONDS
                if is_pipe and not _has_more_by(file, deadline):
                    break
        except _GZIP_ERRORS:
            yield b"".join(pieces), False
            raise
        yield b"".join(pieces), is_last


def _has_more_by(pipe: File, deadline: float) -> bool:
    wait = deadline - time.monotonic()
    # Windows cannot wait on a pipe, so there each read is a block.
    return wait > 0 and os.name != "nt" and bool(select.select([pipe], [], [], wait)[0])


def _decoded(blocks: Iterable[_Block], codec: str) -> Iterator[_Block]:
    """The blocks in UTF-8, with a line feed for each kind of line end."""
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(codec)(), translate=True)
    for block, is_last in blocks:
        state = decoder.getstate()
        if codec == "utf-8-sig" and state == (b"", 0) and block.isascii() and b"\r" not in block:
            yield block, is_last
            continue
        try:
            yield decoder.decode(block, is_last).encode(), is_last
        except UnicodeDecodeError as error:
            # The lines before the bad byte are good.
            decoder.setstate(state)
            good = block[: max(len(block) - len(error.object) + error.start, 0)]
            yield decoder.decode(good).encode(), False
            raise
