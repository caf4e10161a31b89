"""The examples run at a small size, and the service stands up to concurrent and bad requests."""

import json
import re
import runpy
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest

import gpuboost as gb
from tests.datasets import mixed_frame

for package in ("fastapi", "httpx", "xgboost"):
    pytest.importorskip(package)
pytest.importorskip("matplotlib").use("agg")
EXAMPLES = Path(__file__).parents[1] / "examples"
VISIT = {"customer": "c", "orders": 2, "basket": 30.0, "channel": "web"}


@pytest.fixture
def run(monkeypatch, tmp_path, capsys):
    def run(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.syspath_prepend((EXAMPLES / name).parent)
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_quickstart(run):
    assert float(run("quickstart.py").split()[-1]) > 0.95


def test_moons(run, tmp_path):
    stump, bagged, boosted = map(
        float, re.findall(r"accuracy (\S+)", run("moons.py", "--rows", 500))
    )
    assert abs(bagged - stump) < 0.02 < boosted - bagged
    assert (tmp_path / "moons.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("has_file", [False, True])
def test_tuning(run, tmp_path, has_file):
    frame, y = mixed_frame(500)
    frame.assign(target=y > 1).to_parquet(tmp_path / "table.parquet")
    printed = run("tuning.py", *(["table.parquet"] if has_file else ["--rows", 500]))
    rounds, leaves = (
        [int(line.split()[1]) for line in part.splitlines()[1:]] for part in printed.split("\n\n")
    )
    assert rounds[0] < rounds[-1]
    assert leaves[0] > leaves[-1]


def test_repeat_purchase(run):
    printed = run("repeat_purchase.py", "--rows", 8000)
    ours, theirs = map(float, re.findall(r"test AUC ([\d.]+)", printed))
    assert "Synthetic data: 8,000 x 42" in printed
    assert ours == pytest.approx(theirs, abs=0.02)


def test_production_tells_the_models_apart_and_notices_drift(run):
    _, usual, compared, shifted = run(
        "production/run.py", "--rows", 2000, "--requests", 500
    ).splitlines()
    assert "'drifted': []" in usual
    assert float(re.search(r"'p_value': ([^}]+)", compared)[1]) < 0.05
    assert "basket" in shifted
    assert "orders" not in shifted


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(EXAMPLES / "production")
        runpy.run_path(str(EXAMPLES / "production" / "run.py"))["train"](folder, 500)
    return folder


@pytest.fixture
def client(folder):
    from fastapi.testclient import TestClient

    create_app = runpy.run_path(str(EXAMPLES / "production" / "service.py"))["create_app"]
    with TestClient(create_app(folder)) as client:
        yield client


def test_concurrent_requests_get_their_own_answers(client, folder):
    visits = [{**VISIT, "customer": str(n), "basket": n * 1.0} for n in range(100)]
    visits += [{"customer": "new", "orders": None, "basket": None, "channel": None}] * 40
    visits.append({**VISIT, "channel": "unheard of"})
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda visit: client.post("/predict", json=visit).json(), visits))
    expected = {
        arm: gb.load(folder / f"{arm}.gpuboost").predict_proba(pd.DataFrame(visits)) for arm in "ab"
    }
    for row, answer in enumerate(answers):
        assert answer["probability"] == expected[answer["arm"]][row, 1]
    health = client.get("/health").json()
    assert health["requests"] == len(visits)
    assert "channel" in health["drifted"]


@pytest.mark.parametrize(
    "body",
    [
        *("", "{", "[]", "null", json.dumps({"customer": "c"})),
        *(json.dumps({**VISIT, "basket": x}) for x in ("30", -1, float("nan"), 1e999, [1], True)),
        *(json.dumps({**VISIT, "customer": x}) for x in ("", "c" * 101, 7, "\ud800")),
        json.dumps({**VISIT, "baskett": 1}),
    ],
)
def test_malformed_requests_are_refused_and_leave_no_trace(client, body):
    response = client.post("/predict", content=body, headers={"content-type": "application/json"})
    assert response.status_code == 422
    assert client.get("/health").json()["requests"] == 0
    assert client.post("/outcome", json={"customer": "c", "bought": True}).status_code == 404
    assert client.get("/comparison").status_code == 409
