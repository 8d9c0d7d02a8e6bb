"""Finds this machine's GPUs and driver, with nvidia-smi or else NVML."""

import ctypes
import os
import re
import subprocess
from dataclasses import dataclass, replace

from archbuild.cuda.arch import Arch, merged
from archbuild.cuda.gpu_names import arch_of

_NVML = "libnvidia-ml.so.1"
_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Gpu:
    name: str
    arch: Arch | None
    uuid: str = ""


@dataclass(frozen=True)
class Hardware:
    gpus: tuple[Gpu, ...] = ()
    driver: str | None = None
    notes: tuple[str, ...] = ()

    @property
    def archs(self) -> tuple[Arch, ...]:
        return merged(gpu.arch for gpu in self.gpus if gpu.arch)


def detect() -> Hardware:
    hardware = _from_nvidia_smi()
    if not hardware.gpus or any(gpu.arch is None for gpu in hardware.gpus):
        hardware = _from_nvml() or hardware
    selection = os.environ.get("CUDA_VISIBLE_DEVICES")
    return hardware if selection is None else _visible(hardware, selection)


def _nvidia_smi(*arguments: str) -> subprocess.CompletedProcess[str]:
    command = ["nvidia-smi", *arguments]
    try:
        return subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=_TIMEOUT_SECONDS
        )
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(command, 1, "it gave no answer in time", "")
    except OSError:
        return subprocess.CompletedProcess(command, 127, "", "")


def _from_nvidia_smi() -> Hardware:
    # Drivers before 510 don't know compute_cap; the GPU's name tells then.
    for fields in ("name,uuid,driver_version,compute_cap", "name,uuid,driver_version"):
        answer = _nvidia_smi(f"--query-gpu={fields}", "--format=csv,noheader")
        rows = [[cell.strip() for cell in line.split(",")] for line in answer.stdout.splitlines()]
        rows = [row for row in rows if len(row) == fields.count(",") + 1]
        if answer.returncode == 0 and rows:
            gpus = tuple(Gpu(row[0], _arch(row[0], *row[3:]), row[1]) for row in rows)
            return Hardware(gpus, rows[0][2] if re.fullmatch(r"\d[\d.]+", rows[0][2]) else None)
    complaint = (answer.stdout + answer.stderr).strip().partition("\n")[0]
    return Hardware(notes=(f"nvidia-smi failed: {complaint}",) if complaint else ())


def _arch(name: str, compute_cap: str = "") -> Arch | None:
    try:
        return Arch.parse(compute_cap)
    except ValueError:
        return arch_of(name)


def _from_nvml() -> Hardware | None:
    try:
        nvml = ctypes.CDLL(_NVML)
    except OSError:
        return None
    if nvml.nvmlInit_v2() != 0:
        return None

    def text(function: str, *handle: ctypes.c_void_p) -> str:
        buffer = ctypes.create_string_buffer(128)
        getattr(nvml, function)(*handle, buffer, len(buffer))
        return buffer.value.decode(errors="replace")

    try:
        count = ctypes.c_uint()
        nvml.nvmlDeviceGetCount_v2(ctypes.byref(count))
        gpus = []
        for index in range(count.value):
            device, major, minor = ctypes.c_void_p(), ctypes.c_int(), ctypes.c_int()
            if nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.byref(device)) != 0:
                continue
            failed = nvml.nvmlDeviceGetCudaComputeCapability(
                device, ctypes.byref(major), ctypes.byref(minor)
            )
            name = text("nvmlDeviceGetName", device)
            arch = arch_of(name) if failed else Arch(major.value, minor.value)
            gpus.append(Gpu(name, arch, text("nvmlDeviceGetUUID", device)))
        return Hardware(tuple(gpus), text("nvmlSystemGetDriverVersion") or None)
    finally:
        nvml.nvmlShutdown()


def _visible(hardware: Hardware, selection: str) -> Hardware:
    """Like CUDA, read the list up to its first entry that names no GPU."""
    entries = [entry.strip() for entry in selection.strip("\"'").split(",")]
    visible: list[Gpu] = []
    for entry in entries:
        gpu = _selected(hardware.gpus, entry)
        if gpu is None:
            break
        if gpu not in visible:
            visible.append(gpu)
    notes = list(hardware.notes)
    if len(visible) < len(hardware.gpus):
        notes.append(f"CUDA_VISIBLE_DEVICES leaves {len(visible)} of {len(hardware.gpus)} GPUs")
        by_bus = os.environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
        if len(hardware.archs) > 1 and entries[0].isdecimal() and not by_bus:
            notes.append(
                "its numbers were read in nvidia-smi's order; CUDA counts the fastest GPU first "
                "unless CUDA_DEVICE_ORDER=PCI_BUS_ID"
            )
    return replace(hardware, gpus=tuple(visible), notes=tuple(notes))


def _selected(gpus: tuple[Gpu, ...], entry: str) -> Gpu | None:
    if entry.isdecimal():
        return gpus[int(entry)] if int(entry) < len(gpus) else None
    uuid = _mig_parent(entry) if entry.startswith("MIG-") else entry
    matches = [gpu for gpu in gpus if uuid.startswith("GPU-") and gpu.uuid.startswith(uuid)]
    return matches[0] if len(matches) == 1 else None


def _mig_parent(instance: str) -> str:
    if old_form := re.match(r"MIG-(GPU-[\w-]+)/", instance):
        return old_form[1]
    parent = ""
    for uuid in re.findall(r"UUID: ([\w-]+)", _nvidia_smi("-L").stdout):
        if uuid.startswith("GPU-"):
            parent = uuid
        elif uuid.startswith(instance):
            return parent
    return ""
