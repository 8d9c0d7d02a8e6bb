"""Keeps nvcc's process id out of a file's symbols, so that two compiles give the same bytes.

nvcc names a file's private symbols after one of its public ones. If it has none, cudafe++ takes the
file's time and its own process id. `--frandom-seed` would mend that, but only in new toolkits.
"""

import re
import subprocess
from pathlib import Path

from .step_inputs import PREPROCESSED, digest_of_input

_MAKES_THE_ID = "--gen_module_id_file"


def run_repeatably(command: "list[str]", stdout: Path, stderr: Path) -> int:
    with stdout.open("wb") as out, stderr.open("wb") as errors:
        process = subprocess.Popen(command, stdout=out, stderr=errors)
        status = process.wait()
    if status or _MAKES_THE_ID not in command:
        return status
    id_file = Path(command[command.index("--module_id_file_name") + 1])
    if not (random := re.fullmatch(rf"(.*_)[0-9a-f]{{8}}_{process.pid}", id_file.read_text())):
        return status
    # One source may be compiled twice with other flags, and both objects linked together.
    preprocessed = next(Path(word) for word in command if word.endswith(PREPROCESSED))
    id_file.write_text(random[1] + digest_of_input(preprocessed)[:8])
    return run_repeatably([word for word in command if word != _MAKES_THE_ID], stdout, stderr)
