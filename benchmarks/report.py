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


def ratio(results, key):
    """Return the fastest peer's time over ours, and its name."""
    ours = results["gpuboost"]
    peers = {name: result for name, result in results.items() if name != "gpuboost"}
    fastest = min(peers, key=lambda name: peers[name][key])
    return peers[fastest][key] / ours[key], fastest


def table_row(title, results):
    """Brackets hold the first peer's memory, and the lowest loss of any."""
    failed = [name for name, result in results.items() if "error" in result]
    if failed:
        return f"| {title} | failed: {', '.join(failed)} | | | | | |"
    ours, *peers = results.values()
    fit, predict = ("{:.1f}x {}".format(*ratio(results, key)) for key in ("fit_s", "predict_s"))
    return (
        f"| {title} | {ours['fit_s']:.3f} | {fit} | {ours['predict_s'] * 1000:.3g} | {predict} "
        f"| {ours['peak_mb']:.0f} ({peers[0]['peak_mb']:.0f}) "
        f"| {ours['loss']:.4g} ({min(peer['loss'] for peer in peers):.4g}) |"
    )
