"""What all the workers do together, each with the pieces that it holds."""

import copy
from collections.abc import Mapping, Sequence
from operator import or_
from typing import Any

import distributed
import numpy as np

from gpuboost._backend import Array, Backend, to_host
from gpuboost._data.binning import Prebinned, name_of_edges
from gpuboost._data.dataset import Dataset, in_units_of_rows
from gpuboost._data.shards import Peers, Shard
from gpuboost._distributed.passes import Job, Piece
from gpuboost._estimators.boosted_fit import Given, require_same_outputs
from gpuboost._kernels.records import Columns, Edges, padded_rows, upload
from gpuboost.callbacks import EarlyStopping, TrainingCallback

_NO_EXTRAS = Given(None, None, None)


def _joined(backend: Backend, peers: Peers, pieces: Sequence[Piece], all_rows: int) -> Dataset:
    """A worker may hold no rows of a validation set, so it learns their form from the others."""
    xp, forms = backend.xp, {(piece.targets.shape[0], piece.weight is None) for piece in pieces}
    ((outputs, is_plain),) = peers.combine(forms, or_)
    ids = [piece.first + np.arange(piece.targets.shape[1]) for piece in pieces]
    targets = [backend.empty((outputs, 0), xp.float64), *(piece.targets for piece in pieces)]
    weight = None
    if not is_plain:
        weight = xp.concat([backend.empty(0, xp.float64), *(piece.weight for piece in pieces)])
        weight = in_units_of_rows(weight, peers)
    shard = Shard(peers, np.concatenate([np.zeros(0, np.int64), *ids]), all_rows)
    return Dataset(None, xp.concat(targets, axis=1), weight, shard=shard)


def _columns(backend: Backend, parts: Sequence[Array], edges: Edges, rows: int) -> Columns:
    stride, stop = padded_rows(rows), 0
    bins = backend.zeros((edges.features, stride), backend.xp.uint8)
    for part in parts:
        start, stop = stop, stop + part.shape[1]
        bins[:, start:stop] = part
    return Columns.dense(backend.xp.reshape(bins, (-1,)), upload(backend, edges), stride, rows)


def weigh(
    peers: Peers,
    job: Job,
    earlier: Any,
    levels: Sequence[int],
    sample: np.ndarray,
    all_rows: int,
    pieces: Sequence[Piece],
) -> tuple[list[np.ndarray], np.ndarray | None]:
    """Return the scores of levels, and the final weights of the rows that choose the bin edges."""
    model = copy.copy(job.model)
    with job.kernels(pieces[0].targets) as kernels:
        xp, data = kernels.backend.xp, _joined(kernels.backend, peers, pieces, all_rows)
        if earlier is None:
            model._check_training(data)
        codes = [
            xp.astype(xp.concat(each), xp.float64)
            for each in zip(*(x.columns for x in pieces), strict=True)
        ]
        data = data._replace(X=xp.stack(codes, axis=1) if codes else data.targets.T)
        scores = list(model._level_scores(data, dict(enumerate(levels))).values())
        weight = model._for_boosting(data, _NO_EXTRAS, earlier).weight
        if weight is None:
            return scores, None
        is_here, weights = np.isin(sample, data.ids), np.zeros(len(sample))
        weights[is_here] = to_host(weight)[np.searchsorted(data.ids, sample[is_here])]
        return scores, peers.combine(weights, np.maximum)


def train(
    peers: Peers,
    job: Job,
    earlier: Any,
    all_edges: Sequence[Edges],
    sizes: Sequence[int],
    pieces: Mapping[int, Sequence[Piece]],
) -> Any:
    """Fit on set 0, score the others, and return the estimator. The search takes edges 0."""
    model = copy.copy(job.model)
    if model.callbacks and peers.rank > 0:
        model.callbacks = [
            x if isinstance(x, EarlyStopping) else TrainingCallback() for x in model.callbacks
        ]
    threads = model.n_jobs or distributed.get_worker().state.nthreads
    with job.kernels(pieces[0][0].targets, threads) as kernels:
        backend, sets = kernels.backend, []
        for number, all_rows in enumerate(sizes):
            data = _joined(backend, peers, pieces[number], all_rows)
            shape = (data.targets.shape[1], model.n_features_in_)
            columns = {
                name_of_edges(edges): _columns(
                    backend, [x.columns[at] for x in pieces[number]], edges, shape[0]
                )
                for at, edges in enumerate(all_edges)
            }
            sets.append(
                data._replace(X=Prebinned(shape, columns), level_counts=model._schema.level_counts)
            )
        data = model._for_boosting(sets[0], _NO_EXTRAS, earlier)
        validation = [model._for_objective(each) for each in sets[1:]]
        for entry, each in enumerate(validation):
            require_same_outputs(each, data, f" of eval_set[{entry}]")
        model._boost(
            kernels,
            data,
            validation,
            earlier,
            None,
            all_edges[0].values.reshape(model.n_features_in_, -1),
        )
    return model
