"""What can be known about the CUDA kernels without a GPU, beyond their results."""

import math
import re
from unittest.mock import patch

import numpy as np
import pytest
import scipy.sparse

import gpuboost as gb
from gpuboost._backend import Backend
from gpuboost._formulas import primitives
from tests.datasets import messy_features, target_for
from tests.platforms import emulated, emulated_device, strict

# The most shared memory that a block can opt in to.
SHARED_BYTES = {"sm_75": 64 * 1024, "sm_80": 163 * 1024, "sm_90": 227 * 1024}
BLOCK_REGISTERS = 65536


def fit_on(device, classes, dtype=np.float32, **parameters):
    X = messy_features(200, 4, dtype=dtype)
    y = target_for(X, classes)
    model = (gb.GBDTClassifier if classes else gb.GBDTRegressor)(**parameters)
    with emulated(device):
        model.fit(X, y, eval_set=[(X, y)])
        getattr(model, "predict_proba", model.predict)(X)


@pytest.fixture(scope="module")
def launches():
    """One launch of each compiled variant of each kernel."""
    device = emulated_device()
    for classes, dtype in [(0, np.float64), (2, np.float32), (3, np.float32)]:
        fit_on(device, classes, dtype, n_estimators=1, max_depth=2)
    X = messy_features(40, 4)
    with emulated(device):
        for criterion in ("gini", "entropy"):
            forest = gb.RandomForestClassifier(1, criterion=criterion, max_depth=1)
            forest.fit(X, target_for(X, 2)).predict_log_proba(X)
        gb.AdaBoostClassifier(gb.DecisionStumpClassifier(), n_estimators=2).fit(X, target_for(X, 2))
        gb.GBDTRegressor(n_estimators=1, max_depth=1).fit(scipy.sparse.csr_array(X), target_for(X))
        for objective in ("reg:absoluteerror", "reg:pseudohubererror", "count:poisson"):
            gb.GBDTRegressor(n_estimators=1, max_depth=1, objective=objective).fit(X, np.arange(40))
        gb.GBDTClassifier(n_estimators=1, objective="binary:exponential").fit(X, target_for(X, 2))
        thinned = {"sampling_method": "goss", "negative_subsample": 0.5, "max_leaves": 3}
        gb.GBDTClassifier(n_estimators=1, **thinned).fit(X, target_for(X, 2))
        gb.GBDTRanker(n_estimators=1, max_depth=1).fit(X, target_for(X, 3), group=[20, 20])
        forest.predict_contributions(X)
    return {launch.source: launch for launch in device.launches}.values()


def test_the_fits_reach_every_kernel(launches):
    from gpuboost._kernels import cuda

    modules = (
        "binning|gradients|histograms|partition|sampling|search|sparse|splits|traversal|weighing"
    )
    with open(cuda.__file__) as host_code:
        launched = set(re.findall(rf"[( ](?:{modules})\.([a-z_]+)[,(]", host_code.read()))
    assert {launch.source.name for launch in launches} == launched


@pytest.mark.parametrize("architecture", SHARED_BYTES)
def test_kernels_compile_within_the_hardware(launches, architecture):
    from tests.emulated_device import compiled

    for launch in launches:
        result, name = compiled(launch.source, architecture), launch.source.name
        assert (result.spill_bytes, result.stack_bytes) == (0, 0), name
        assert result.static_shared_bytes + launch.shared_bytes <= SHARED_BYTES[architecture], name
        assert result.registers * launch.threads <= BLOCK_REGISTERS, name
        assert not re.search(r"\bfma\.|\.approx", result.ptx), name


def test_a_tree_is_one_replay_with_launches_by_level_and_not_by_node():
    counts = []
    for depth in (2, 3, 6):
        device = emulated_device()
        fit_on(device, 2, n_estimators=2, max_depth=depth)
        assert device.replays == 2
        counts.append(len(device.launches))
    assert np.diff(counts).tolist() == [2 * 7, 2 * 7 * 3]


def test_learners_do_not_read_from_the_device_inside_a_tree():
    """The strict device allows ``float(x)`` and the like, so count them."""
    from gpuboost._kernels.reference import ReferenceKernels

    def reads(depth):
        count = 0

        def counted(method):
            def read(*arguments, **options):
                nonlocal count
                count += 1
                return method(*arguments, **options)

            return read

        stages = "measure_gradients round_gradients fill_root build_histograms find_splits"
        idle = dict.fromkeys(
            f"{stages} add_children value_children partition add_trees".split(), lambda *_: None
        )
        # An idle kernel set leaves only the learner's own reads. The root stays a leaf.
        idle["fill_root"] = lambda _, work: work.tree.roots.__setitem__(1, 1)
        with strict() as backend, patch.multiple(ReferenceKernels, **idle):
            X = backend.asarray(messy_features(200, 4))
            names = ["__float__", "__int__", "__bool__", "__index__", "__dlpack__"]
            with patch.multiple(type(X), **{n: counted(getattr(type(X), n)) for n in names}):
                for rounds in (1, 2):
                    before = count
                    gb.GBDTRegressor(n_estimators=rounds, max_depth=depth).fit(X, np.arange(200))
                    yield count - before

    shallow, deep = list(reads(1)), list(reads(8))
    assert shallow == deep
    assert deep[1] - deep[0] == 3, "a finished tree is fetched as its size and two tables"


def test_leaf_wise_launches_follow_the_depth_and_not_the_leaves():
    counts = []
    for leaves in (8, 60):
        device = emulated_device()
        fit_on(device, 0, n_estimators=1, max_depth=6, grow_policy="lossguide", max_leaves=leaves)
        assert device.replays == 1
        counts.append(len(device.launches))
    assert counts[0] == counts[1]


@pytest.mark.parametrize("rows", [300, 3000])
def test_a_round_moves_only_its_tree_between_host_and_device(rows, monkeypatch):
    moved = []

    def counted(function):
        def move(*arguments, **options):
            result = function(*arguments, **options)
            moved.append(math.prod(result.shape))
            return result

        return move

    X = messy_features(rows, 4)
    with strict() as backend:
        X, y = backend.asarray(X), backend.asarray(target_for(X))
        monkeypatch.setattr(np, "from_dlpack", counted(np.from_dlpack))
        monkeypatch.setattr(Backend, "asarray", counted(Backend.asarray))
        totals = []
        for rounds in (1, 2):
            moved.clear()
            forest = gb.GBDTRegressor(n_estimators=rounds, max_depth=3).fit(X, y).forest_
            # The reference kernels upload this table, which is no part of the learners.
            totals.append(sum(size for size in moved if size != len(primitives._POWERS_OF_TWO)))
    # Its size, and then four int32 and three float64 for each node.
    assert totals[1] - totals[0] == 2 + 7 * np.diff(forest.roots)[-1]
