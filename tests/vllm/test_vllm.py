"""The main job, end to end: about an hour on 2 cores, or minutes if the wheelhouse has the wheels."""

import json
import re
import shutil

import pytest

from archbuild.locations import default_cache, default_wheelhouse
from helpers.commands import (
    WITHOUT_NETWORK,
    Archbuild,
    cuobjdump,
    new_venv,
    record_of,
    run,
    run_printed,
)

COMMON = """
import importlib, json, sys
from vllm import LLM
for module in sys.argv[1:]:
    importlib.import_module(module)
from vllm.transformers_utils.config import get_config
import vllm.model_executor.models.gpt2, vllm.model_executor.models.llama
config = get_config("openai-community/gpt2", trust_remote_code=False)
"""
NEWEST = """
import torch
from vllm.platforms.cuda import CudaPlatformBase
from vllm.platforms.interface import DeviceCapability
from vllm.tokenizers import get_tokenizer
from vllm.v1.attention.selector import AttentionSelectorConfig
import vllm.model_executor.models.qwen2_vl
from vllm.config import VllmConfig, DeviceConfig, set_current_vllm_config
from vllm.model_executor.layers.rotary_embedding.common import ApplyRotaryEmb

wanted = AttentionSelectorConfig(64, torch.float16, kv_cache_dtype="auto", block_size=16)
valid, _ = CudaPlatformBase.get_valid_backends(DeviceCapability(7, 5), wanted)
backend = min(valid, key=lambda each: each.priority).backend_class.__name__
with set_current_vllm_config(VllmConfig(device_config=DeviceConfig("cpu"))):
    x = torch.rand(2, 1, 4)
    assert ApplyRotaryEmb().forward_cuda(x, torch.ones(2, 2), torch.zeros(2, 2)).equal(x)
"""
OLD = """
from vllm.model_executor.layers import attention
from vllm.transformers_utils.tokenizer import get_tokenizer
import vllm.entrypoints.openai.api_server

backend = attention.xops.memory_efficient_attention_forward.__module__
"""
PASCAL = """
from vllm.attention.backends.xformers import XFormersBackend
from vllm.transformers_utils.tokenizer import get_tokenizer
from vllm.utils import find_nccl_library
import vllm.entrypoints.openai.api_server

assert "nvidia/nccl" in find_nccl_library()
backend = XFormersBackend.__name__
"""
REPORT = """
tokens = get_tokenizer("openai-community/gpt2").encode("Hello world")
print(json.dumps([backend, config.n_layer, tokens]))
"""


@pytest.mark.parametrize(
    ("spec", "arch", "script", "backend"),
    [
        pytest.param("vllm", "75", NEWEST, "TritonAttentionBackend", id="newest"),
        pytest.param("vllm==0.3.0", "75", OLD, "xformers.ops.fmha", id="0.3.0"),
        pytest.param("vllm==0.4.1", "60", PASCAL, "XFormersBackend", id="0.4.1"),
    ],
)
def test_vllm_installs_and_loads(tmp_path, spec, arch, script, backend):
    archbuild = Archbuild(default_wheelhouse(), default_cache())
    built = archbuild("build", spec, "--arch", arch)
    again = archbuild("build", spec, "--arch", arch, prefix=WITHOUT_NETWORK)
    assert again["wheels"][0]["cached"] and again["install"] == built["install"]

    python = new_venv(tmp_path / "venv")
    run_printed(built["install"], python)
    assert run(python, "-m", "pip", "check") == "No broken requirements found."

    record = record_of(built["wheels"][0])
    (site,) = tmp_path.glob("venv/lib/*/site-packages")
    for binary in record["verification"]["binaries"]:
        listing = run(cuobjdump(archbuild.cache), "--list-elf", site / binary["path"])
        assert len(re.findall(rf"\.sm_{arch}\.", listing)) == binary["fatbins"]

    # With no GPU there is no driver; the toolkit's stub stands in for it.
    stubs = archbuild.cache.glob("toolchains/*/targets/*/lib/stubs/libcuda.so")
    shutil.copyfile(max(stubs, key=lambda stub: stub.stat().st_size), tmp_path / "libcuda.so.1")
    modules = record["plan"]["advice"]["expectations"]["modules"]
    command = (python, "-c", COMMON + script + REPORT, *modules)
    output = run("env", f"LD_LIBRARY_PATH={tmp_path}", *command, cwd=tmp_path)
    assert json.loads(output.splitlines()[-1]) == [backend, 12, [15496, 995]]
    shutil.rmtree(tmp_path / "venv")
