"""The files behind a path, and their format, which is told from their content."""

import gzip
import os
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal, cast

from gradfit.errors import InputError

Format = Literal["text", "parquet", "workbook", "libsvm", "mat"]

HEAD_BYTES = 2**16

_GZIP = b"\x1f\x8b"
_SIGNATURES: dict[bytes, Format] = {
    b"PAR1": "parquet",
    b"PK\x03\x04": "workbook",
    b"\xd0\xcf\x11\xe0": "workbook",
    b"MATLAB 5.0 MAT-file": "mat",
    b"MATLAB 7.3 MAT-file": "mat",
}


@dataclass(frozen=True)
class File:
    """One input file."""

    path: Path
    name: str
    """What messages call it."""

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Its bytes, unpacked if it is gzipped. A failure to read them is an `InputError`."""
        try:
            with self.path.open("rb") as stored:
                packed = stored.peek(2).startswith(_GZIP)
                yield cast(IO[bytes], gzip.GzipFile(fileobj=stored)) if packed else stored
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError(
                f"{self.name} is cut short or damaged ({error}). Download or compress it again."
            ) from None
        except OSError as error:
            raise InputError(f"{self.name} cannot be read: {error.strerror}.") from None

    def head(self) -> bytes:
        with self.open() as stream:
            return stream.read(HEAD_BYTES)

    def format(self) -> Format:
        from gradfit.data.readers.libsvm import looks_like_libsvm

        head = self.head()
        for signature, format in _SIGNATURES.items():
            if head.startswith(signature):
                return format
        if self.path.suffix.lower() == ".mat" and b"\0" in head:  # version 4 has no signature
            return "mat"
        return "libsvm" if looks_like_libsvm(head) else "text"


@contextmanager
def files_at(location: str | os.PathLike[str]) -> Iterator[list[File]]:
    """The file at `location`, or the parts in that folder. "-" is standard input."""
    name = os.fspath(location)
    path = Path(name).expanduser()
    if name == "-":
        with _copied(sys.stdin.buffer) as copy:
            yield [File(copy, "standard input")]
    elif name and os.path.isdir(path):
        yield [File(part, str(part)) for part in _parts(path)]
    elif os.path.isfile(path):
        yield [File(path, name)]
    elif name and os.path.exists(path):
        with File(path, name).open() as pipe, _copied(pipe) as copy:
            yield [File(copy, name)]
    else:
        raise InputError(f"There is no file or folder named {name!r}. Check the path.")


@contextmanager
def _copied(pipe: IO[bytes]) -> Iterator[Path]:
    """A pipe's content in a private file, since the start of an input is read more than once."""
    with tempfile.TemporaryDirectory(prefix="gradfit-") as folder:
        copy = Path(folder, "input")
        try:
            with copy.open("wb") as stored:
                shutil.copyfileobj(pipe, stored)
        except OSError as error:
            raise InputError(
                f"The input cannot be copied to {folder}: {error.strerror}. "
                "Set TMPDIR to a disk with room, or give the path of a file."
            ) from None
        yield copy


def _parts(folder: Path) -> list[Path]:
    """Every file but hidden ones and markers such as _SUCCESS, with part-2 before part-10."""
    parts = [
        part
        for part in folder.rglob("*")
        if part.is_file()
        and not any(step.startswith((".", "_")) for step in part.relative_to(folder).parts)
    ]
    if not parts:
        raise InputError(f"The folder {folder} holds no files. Give a file or a folder of parts.")
    return sorted(parts, key=lambda part: re.sub(r"\d+", lambda n: n[0].zfill(20), str(part)))
