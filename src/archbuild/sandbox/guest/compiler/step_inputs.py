"""Hashes the files that one of nvcc's steps reads."""

import hashlib
import re
from pathlib import Path

PREPROCESSED = ".ii"
# If a header given with -include only defines macros, these two marks are all that it leaves.
_FORCED_HEADER_WITHOUT_CODE = re.compile(rb'\n# 1 "[^"\n]+" 1\n\s*# \d+ "<command-line>" 2(?=\n)')


def digest_of_input(file: Path) -> str:
    content = file.read_bytes()
    if file.suffix == PREPROCESSED:
        content = _FORCED_HEADER_WITHOUT_CODE.sub(b"", content)
    return hashlib.sha256(content).hexdigest()
