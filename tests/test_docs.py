"""Everything that users are shown runs: docstrings, code blocks, examples and the benchmark."""

import doctest
import json
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from sklearn.base import BaseEstimator

import gpuboost as gb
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
def test_code_blocks_run_and_fit_a_model(page, monkeypatch, tmp_path):
    for package in {"explaining": ["matplotlib", "shap"], "dask": ["distributed"]}.get(
        page.stem, ()
    ):
        pytest.importorskip(package)
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        exec(block, names)
    assert names["model"].n_features_in_ > 0


def test_the_reference_lists_every_public_name():
    listed = set(re.findall(r"`(\w+)`", (ROOT / "docs" / "api.md").read_text("utf-8")))
    names = {*gb.__all__, *callbacks.__all__, *losses.__all__, *gb.plot.__all__}
    for kind in (getattr(gb, name) for name in gb.__all__ if name[0].isupper()):
        own = set(dir(kind)) - set(dir(BaseEstimator))
        names |= {name for name in own if not re.match("_|set_.*_request", name)} | {
            *kind().get_params()
        }
    assert names - listed == set()


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *ROOT.glob("docs/*.md")], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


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
