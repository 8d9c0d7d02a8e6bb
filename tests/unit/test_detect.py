import pytest

from helpers.commands import run

MIXED = (("Tesla T4", "7.5"), ("NVIDIA A100-SXM4-40GB", "8.0"), ("Tesla P40", "6.1"))
NVML = """
#include <string.h>
int nvmlInit_v2(void) { return 0; }
int nvmlShutdown(void) { return 0; }
int nvmlDeviceGetCount_v2(unsigned* count) { *count = 1; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned i, void** device) { *device = "Future GPU"; return 0; }
int nvmlDeviceGetName(char* device, char* to, unsigned n) { strncpy(to, device, n); return 0; }
int nvmlDeviceGetUUID(void* device, char* to, unsigned n) { strncpy(to, "GPU-1", n); return 0; }
int nvmlSystemGetDriverVersion(char* to, unsigned n) { strncpy(to, "580.65.06", n); return 0; }
int nvmlDeviceGetCudaComputeCapability(void* d, int* a, int* b) { *a = 12; *b = 1; return 0; }
"""


def test_a_machine_without_a_gpu_is_no_error(cli):
    assert cli("detect") == {"gpus": [], "driver": None, "archs": []}


@pytest.mark.parametrize("knows_compute_cap", [True, False])
def test_mixed_gpus_are_found_on_new_and_old_drivers(cli, nvidia_smi, knows_compute_cap):
    nvidia_smi(*MIXED, driver="470.82.01", knows_compute_cap=knows_compute_cap)
    assert cli("detect") == {
        "gpus": [{"name": name, "arch": arch} for name, arch in MIXED],
        "driver": "470.82.01",
        "archs": ["6.1", "7.5", "8.0"],
    }


def test_nvml_serves_where_nvidia_smi_does_not(cli, tmp_path, monkeypatch):
    run("gcc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "nvml.so", input=NVML)
    monkeypatch.setattr("archbuild.cuda.detect._NVML", str(tmp_path / "nvml.so"))
    found = cli("detect")
    assert (found["gpus"], found["driver"]) == (
        [{"name": "Future GPU", "arch": "12.1"}],
        "580.65.06",
    )


@pytest.mark.parametrize(
    ("selection", "archs"),
    [
        ("1", ["8.0"]),
        ("2, 0", ["6.1", "7.5"]),
        ("0,7,1", ["7.5"]),
        ("GPU-22", ["6.1"]),
        ("MIG-1bb", ["8.0"]),
        ("MIG-GPU-11aa-1/1/0", ["8.0"]),
        ("", []),
        ("-1", []),
    ],
)
def test_cuda_visible_devices_is_honoured(cli, nvidia_smi, monkeypatch, selection, archs):
    nvidia_smi(*MIXED)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", selection)
    assert cli("detect")["archs"] == archs


def test_the_option_beats_the_variable_which_beats_the_gpu(cli, nvidia_smi, monkeypatch):
    assert "--arch" in cli("plan", "vllm", status=2)["error"]["remedy"]
    nvidia_smi(("Tesla T4", "7.5"))
    assert cli("plan", "vllm")["archs"] == ["7.5"]
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "8.0 8.6")
    assert cli("plan", "vllm")["archs"] == ["8.0", "8.6"]
    assert cli("plan", "vllm", "--arch", "9.0")["archs"] == ["9.0"]


def test_this_machines_driver_counts_only_for_its_own_gpus(cli, nvidia_smi):
    nvidia_smi(("Tesla T4", "7.5"), driver="535.104.05")
    assert cli("plan", "vllm", "--arch", "T4")["builds"][0]["cuda"] == "12.6"
    assert cli("plan", "vllm", "--arch", "A100")["builds"][0]["cuda"] == "13.0"
