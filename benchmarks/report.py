"""Describe the machine, and turn measurements into a table of ratios."""

import platform
import subprocess
from importlib import metadata
from pathlib import Path

import llvmlite.binding
import psutil

PACKAGES = ("gpuboost", "numpy", "numba", "cupy", "xgboost", "lightgbm", "scikit-learn")
HEADER = (
    "| Workload | Fit, s | Fit ratio | Predict, ms | Predict ratio "
    "| Peak MB (peer) | Test loss (peer) |\n|---|---|---|---|---|---|---|"
)


def environment(device):
    installed = {item.name: item.version for item in metadata.distributions()}
    commit = subprocess.run(
        "git describe --always --dirty", shell=True, capture_output=True, text=True, check=False
    )
    facts = {
        "commit": commit.stdout.strip(),
        "python": platform.python_version(),
        "versions": {name: installed[name] for name in installed if name.startswith(PACKAGES)},
        "system": f"{platform.system()} {platform.machine()}",
        "cpu": llvmlite.binding.get_host_cpu_name(),
        "cores": psutil.cpu_count(),
        "memory_gb": round(psutil.virtual_memory().total / 1e9),
    }
    if device == "cuda":
        import cupy

        facts["gpu"] = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
        facts["cuda_driver"] = cupy.cuda.runtime.driverGetVersion()
    return facts


def label(family, name, input_place):
    prefix = "" if family == "gbdt" else f"{family} "
    return prefix + Path(name).stem + (", device input" if input_place == "device" else "")


def table_row(title, results):
    """Ratios are the fastest peer's time over ours. Brackets hold xgboost or scikit-learn."""
    failed = [name for name, result in results.items() if "error" in result]
    if failed:
        return f"| {title} | failed: {', '.join(failed)} | | | | | |"
    ours, peer = results["gpuboost"], results.get("xgboost") or results["scikit-learn"]
    peers = {name: result for name, result in results.items() if name != "gpuboost"}

    def ratio(key):
        fastest = min(peers, key=lambda name: peers[name][key])
        return f"{peers[fastest][key] / ours[key]:.1f}x {fastest}"

    return (
        f"| {title} | {ours['fit_s']:.3f} | {ratio('fit_s')} "
        f"| {ours['predict_s'] * 1000:.1f} | {ratio('predict_s')} "
        f"| {ours['peak_mb']:.0f} ({peer['peak_mb']:.0f}) "
        f"| {ours['loss']:.5g} ({peer['loss']:.5g}) |"
    )
