"""The host and its accelerators, from the environment and the system's files. No TensorFlow, no network."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

Host = Literal["Colab", "Kaggle", "Cloud TPU VM", "Jupyter"]

#: Where `sys/`, `proc/` and `dev/` are.
ROOT = Path("/")
_GOOGLE, _NVIDIA, _DISPLAY_CLASS = "0x1ae0", "0x10de", "0x03"
_TPU_CHIPS = {"0x0027": "v2/v3", "0x005e": "v4", "0x0062": "v5p", "0x0063": "v5e", "0x006f": "v6e", "0x0076": "7x"}
_SMI_SECONDS = 3


@dataclass(frozen=True)
class Tpu:
    #: Such as "v5e-1"; empty if nothing tells.
    kind: str = ""
    #: For a remote TPU: the environment variable that holds its address, and what that holds.
    variable: str = ""
    value: str = ""

    @property
    def is_remote(self) -> bool:
        return bool(self.variable)

    @property
    def address(self) -> str:
        """For `TPUClusterResolver`. Never a TPU's name, which it would look up on a metadata server."""
        return f"grpc://{self.value.removeprefix('grpc://')}" if self.is_remote else "local"

    def __str__(self) -> str:
        return " ".join(filter(None, ["remote" if self.is_remote else "local", "TPU", self.kind]))


@dataclass(frozen=True)
class Gpu:
    name: str
    mebibytes: int | None = None

    def __str__(self) -> str:
        return f"{self.name} ({self.mebibytes / 1024:.0f} GiB)" if self.mebibytes else self.name


@dataclass(frozen=True)
class Nvidia:
    gpus: tuple[Gpu, ...] = ()
    #: The driver's version; empty if it is loaded but does not tell, None if there is none.
    driver: str | None = None


@dataclass(frozen=True)
class Machine:
    host: Host = "Jupyter"
    tpu: Tpu | None = None
    nvidia: Nvidia = Nvidia()

    @classmethod
    def detect(cls) -> Machine:
        return cls(_host(), find_tpu(), _nvidia(ROOT))


def _host() -> Host:
    # Kaggle's image is built on Colab's, and sets Colab's variables too.
    if any(name in os.environ for name in ("KAGGLE_KERNEL_RUN_TYPE", "KAGGLE_URL_BASE", "ISTPUVM")):
        return "Kaggle"
    if "google.colab._shell" in sys.modules or any(name in os.environ for name in ("COLAB_RELEASE_TAG", "COLAB_GPU")):
        return "Colab"
    return "Colab" if "COLAB_TPU_1VM" in os.environ else "Cloud TPU VM" if _tpu_chips() else "Jupyter"


def find_tpu() -> Tpu | None:
    kind = os.environ.get("TPU_ACCELERATOR_TYPE", "")
    if address := os.environ.get("COLAB_TPU_ADDR"):
        return Tpu(kind, "COLAB_TPU_ADDR", address)
    if (name := os.environ.get("TPU_NAME", "")).startswith("grpc://"):
        return Tpu(kind, "TPU_NAME", name)
    if chips := _tpu_chips():
        return Tpu(kind or (chips[0] if len(chips) == 1 else f"{chips[0]} ({len(chips)} chips)"))
    # Colab sets its variable on every runtime, and leaves it empty where there is no TPU.
    return Tpu(kind) if "1" in (os.environ.get("COLAB_TPU_1VM"), os.environ.get("ISTPUVM")) else None


def read_text(path: Path) -> str:
    """Empty where a system has no such file, or keeps it from us."""
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


@cache
def _pci_devices(root: Path) -> list[tuple[str, Path]]:
    return [(read_text(path), path.parent) for path in sorted(root.glob("sys/bus/pci/devices/*/vendor"))]


def _tpu_chips() -> list[str]:
    # Google's network and disk controllers have the same vendor.
    ids = (read_text(folder / "device") for vendor, folder in _pci_devices(ROOT) if vendor == _GOOGLE)
    return [_TPU_CHIPS[device] for device in ids if device in _TPU_CHIPS]


@cache
def _nvidia(root: Path) -> Nvidia:
    if found := _ask_nvidia_smi():
        return found
    driver = root / "proc/driver/nvidia"
    version = re.search(r"\b\d{3}\.\d+(\.\d+)?", read_text(driver / "version"))
    models = (re.search(r"Model:\s*(.+)", read_text(path)) for path in sorted(driver.glob("gpus/*/information")))
    nodes = list(root.glob("dev/nvidia[0-9]*"))
    if names := [model[1] for model in models if model] or ["NVIDIA GPU"] * len(nodes):
        return Nvidia(tuple(map(Gpu, names)), version[0] if version else "")
    cards = (folder for vendor, folder in _pci_devices(root) if vendor == _NVIDIA)
    return Nvidia(tuple(Gpu("NVIDIA GPU") for card in cards if read_text(card / "class").startswith(_DISPLAY_CLASS)))


def _ask_nvidia_smi() -> Nvidia | None:
    """The only source of a GPU's memory that starts no CUDA in this process."""
    program = shutil.which("nvidia-smi") or shutil.which("/usr/lib/wsl/lib/nvidia-smi")
    if program is None:
        return None
    query = [program, "--query-gpu=name,memory.total,driver_version", "--format=csv,noheader,nounits"]
    try:
        answer = subprocess.run(query, capture_output=True, check=True, timeout=_SMI_SECONDS)
    except (OSError, subprocess.SubprocessError):
        return None
    lines = answer.stdout.decode(errors="replace").splitlines()
    rows = [[field.strip() for field in line.split(",")] for line in lines if "," in line]
    gpus = tuple(Gpu(name, int(size[0]) if (size := re.match(r"\d+", memory)) else None) for name, memory, *_ in rows)
    return Nvidia(gpus, "".join(rows[0][2:3])) if rows else None
