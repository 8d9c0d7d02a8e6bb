"""Real projects that have no recipe: each is built by name, installed, and rehearsed.

calls/ has a first call for each, after its docs. Kernels don't run, so these check only shapes.
"""

import pytest

from archbuild.locations import default_cache, default_wheelhouse
from helpers.commands import Archbuild
from helpers.first_calls import build_and_rehearse

# The release, the arch, and a torch where several projects can share one.
BUILDS = [
    ("causal-conv1d==1.7.0", "7.5", "2.4.0"),
    ("causal-conv1d==1.7.0", "10.0", "2.14.0"),
    ("causal-conv1d==1.7.0", "12.0", "2.14.0"),
    ("torch-cluster==1.6.3", "7.5", "2.1.2"),
    ("torch-scatter==2.1.2", "7.5", "2.1.2"),
    ("auto-gptq==0.7.1", "7.5", "2.1.2"),
    ("mamba-ssm==2.3.2.post1", "7.5", "2.14.0"),
    ("gsplat==1.5.3", "7.5", "2.4.0"),
    ("mmcv==2.2.0", "7.5", "2.1.2"),
    ("chamferdist==1.0.3", "7.5", None),
    ("spatial-correlation-sampler==0.5.0", "7.5", None),
    ("warp-rnnt==0.7.0", "7.5", None),
    ("torchsort==0.1.10", "7.5", "2.4.0"),
    ("torch-linear-assignment==0.1.0", "7.5", "2.4.0"),
]
# What a project imports when it runs, and doesn't ask for.
UNDECLARED = {"warp-rnnt==0.7.0": "setuptools<70", "gsplat==1.5.3": "packaging setuptools"}


@pytest.mark.parametrize(("spec", "arch", "torch"), BUILDS)
def test_a_project_builds_by_name_and_its_first_call_is_rehearsed(tmp_path, spec, arch, torch):
    archbuild = Archbuild(default_wheelhouse(), default_cache())
    options = ["--torch", torch] if torch else []
    more = UNDECLARED.get(spec, "")
    _, rehearsal = build_and_rehearse(archbuild, tmp_path, spec, arch, *options, undeclared=more)
    assert rehearsal["verdict"] == "passed" and rehearsal["launches"]
