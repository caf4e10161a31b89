"""Everything that users are shown runs: docstrings, code blocks, examples and the benchmark."""

import doctest
import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from gpuboost import _backend, callbacks, losses
from gpuboost._estimators import adaboost, bagging, forests, gbdt, loading, ranker, stump, tree
from tests.datasets import messy_features, target_for

ROOT = Path(__file__).parents[1]
PAGES = [
    page
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"))
    if "```python" in page.read_text("utf-8")
]


@pytest.mark.parametrize(
    "module",
    [_backend, adaboost, bagging, forests, gbdt, loading, ranker, stump, tree, callbacks, losses],
)
def test_docstring_examples(module):
    failed, attempted = doctest.testmod(module)
    assert (failed, attempted > 0) == (0, True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_blocks_run_and_fit_a_model(page):
    names = {}
    for block in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        exec(block, names)
    assert names["model"].n_features_in_ > 0


def test_quickstart(capsys):
    runpy.run_path(str(ROOT / "examples" / "quickstart.py"))
    assert float(capsys.readouterr().out.split()[-1]) > 0.95


def test_the_benchmark_writes_comparable_results(tmp_path):
    for peer in ("xgboost", "lightgbm", "psutil", "pyarrow"):
        pytest.importorskip(peer)
    X = messy_features(3000, 4).clip(-2, 2)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(note="text", target=target_for(X))
    frame.to_parquet(tmp_path / "table.parquet")
    output = tmp_path / "results.json"
    options = ["--shapes", "--data", tmp_path, "--repeats", "1", "--output", output]
    subprocess.run([sys.executable, "-m", "benchmarks", *options], cwd=ROOT, check=True)
    record = json.loads(output.read_text())
    results = record["workloads"]["table"]
    assert "numba" in record["versions"]
    assert {tuple(result["shape"]) for result in results.values()} == {(2250, 5)}
    assert results["gpuboost"]["loss"] == pytest.approx(results["xgboost"]["loss"], rel=0.1)
