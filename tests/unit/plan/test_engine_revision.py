"""Ties ENGINE_REVISION to the code that shapes a wheel's bytes, which the key can't see."""

import ast

from archbuild.files import digest
from archbuild.plan.model import ENGINE_REVISION
from helpers.paths import REPOSITORY

SHAPES_THE_OUTPUT = [
    "builder/backend.py",
    "builder/build_system.py",
    "builder/finish.py",
    "builder/hooks.py",
    "builder/requirement_wheels.py",
    "compiler/speedups.py",
    "plan/cmake_wheel.py",
    "plan/paths.py",
    "sandbox/guest/**/*",
    "sources/patching.py",
    "sources/repository.py",
    "sources/snapshot.py",
    "sources/unpack.py",
    "toolchain/install.py",
    "toolchain/variables.py",
    "wheel/libraries.py",
    "wheel/repack.py",
    "wheel/sbom.py",
]
# The revision, and the digest of the code above when it was last judged to give the same wheels.
JUDGED = (4, "c666119540c5f5e2")
WHAT_TO_DO = """Code that shapes a wheel has changed.
If any plan can now give other bytes, raise ENGINE_REVISION, so that stored wheels are built again.
Either way, then put the new revision and digest into JUDGED."""


def code_of(text):
    """Return Python source without its comment lines and docstrings."""
    lines = []
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            lines += range(node.lineno, node.end_lineno + 1)
    kept = (line.rstrip() for number, line in enumerate(text.split("\n"), 1) if number not in lines)
    return [line for line in kept if line and not line.lstrip().startswith("# ")]


def test_the_revision_was_judged_for_todays_code():
    package, code = REPOSITORY / "src/archbuild", {}
    for pattern in SHAPES_THE_OUTPUT:
        files = [p for p in package.glob(pattern) if p.is_file() and "__pycache__" not in p.parts]
        assert files, f"{pattern} has moved"
        for file in files:
            text = file.read_text()
            code[file.relative_to(package).as_posix()] = (
                code_of(text) if file.suffix == ".py" else text
            )
    assert (ENGINE_REVISION, digest(code)) == JUDGED, WHAT_TO_DO


def test_rewording_needs_no_judgement_but_a_changed_flag_does():
    before = 'def flags():\n    """Return them."""\n    # Why.\n    return ["-O2"]\n'
    assert code_of(before) == code_of(before.replace("Why", "How").replace("them", "all"))
    assert code_of(before) != code_of(before.replace("-O2", "-O3"))
