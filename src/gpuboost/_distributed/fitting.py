"""The client's part of a fit: a few passes over the chunks, and then the workers' boosting."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import dask
import distributed
import numpy as np

from gpuboost._backend import HOST, config_context, get_config
from gpuboost._data.binning import search_edges
from gpuboost._data.dataset import Dataset
from gpuboost._data.edges import sample_edges, unweighted_edges
from gpuboost._data.limits import MAX_ROWS, require_at_most
from gpuboost._data.samples import SAMPLE_ROWS, sample_rows
from gpuboost._data.schema import Schema, spacing
from gpuboost._data.shards import ALONE, Shard
from gpuboost._data.targets import find_classes
from gpuboost._distributed import passes, shards
from gpuboost._distributed.collections import Chunk
from gpuboost._distributed.passes import Job, Place, Summary
from gpuboost._distributed.workers import LOST, on_workers
from gpuboost._ensembles.objectives import OBJECTIVES
from gpuboost._estimators.parameters import seed_of
from gpuboost._kernels import open_kernels


def require_distributable(model: Any) -> None:
    """These need all rows in one place, to sort them or to hand them to a function."""
    metrics = (
        model.eval_metric if isinstance(model.eval_metric, list | tuple) else [model.eval_metric]
    )
    searched = [name for name, each in OBJECTIVES["regression"].items() if each.line_search]
    refused = {
        "objective": callable(model.objective) or model.objective in searched,
        "eval_metric": any(callable(x) or x in ("auc", "average_precision") for x in metrics),
        "sampling_method": model.sampling_method == "goss",
    }
    for name in filter(refused.get, refused):
        raise ValueError(
            f"{name}={getattr(model, name)!r} is not available on Dask: see docs/dask.md."
        )


class Fit:
    """Fits ``model``, an ordinary estimator, to the first of the sets, and scores the others."""

    def __init__(self, model: Any, earlier: Any, sets: Sequence[Sequence[Chunk]]) -> None:
        self._client, self._model = distributed.get_client(), model
        model._seed = seed_of(model.random_state)
        self._earlier = model._take_over(earlier)
        self._sets = [self._survey(chunks, number) for number, chunks in enumerate(sets)]
        self._sizes = [sum(place.rows for place, _ in chunks) for chunks in self._sets]

    def run(self) -> Any:
        edges, scores, checksums = self._find_edges()
        earlier = [] if self._earlier is None else self._earlier.forest_.runs
        all_edges = [search_edges(edges), *(run.edges for run in earlier)]
        shared = [self._shared(each) for each in (self._job, scores, all_edges)]
        lazy = [
            [
                dask.delayed(passes.bin_chunk)(
                    shared[0], place, *shared[1:], checksums.get(place), *chunk
                )
                for place, chunk in chunks
            ]
            for chunks in self._sets
        ]
        pieces = [self._client.compute(each) for each in lazy]
        arguments = (self._job, self._earlier, all_edges, self._sizes)
        held = self._by_worker(pieces)
        return on_workers(
            self._client,
            shards.train,
            {address: (*arguments, own) for address, own in held.items()},
        )

    @property
    def _job(self) -> Job:
        return Job(self._model, get_config())

    def _shared(self, value: Any) -> Any:
        """Put a value in the graph once, however many chunks need it."""
        return dask.delayed(value, traverse=False)

    def _gather(self, lazy: Any) -> Any:
        return self._client.gather(self._client.compute(lazy))

    def _survey(self, chunks: Sequence[Chunk], number: int) -> list[tuple[Place, Chunk]]:
        """Learn the columns and classes, and return the chunks that have rows of some weight."""
        suffix = f" of eval_set[{number - 1}]" if number else ""
        job, learns = self._shared(self._job), number == 0 and self._earlier is None
        found: list[Summary] = self._gather(
            [dask.delayed(passes.summarise)(job, suffix, learns, *chunk) for chunk in chunks]
        )
        starts = np.cumsum([0, *(each.rows for each in found)]).tolist()
        if starts[-1] == 0:
            raise ValueError(f"X{suffix} has no rows, or sample_weight is zero for every row.")
        require_at_most(MAX_ROWS, starts[-1], f"X{suffix}", "rows")
        if learns:
            self._model._adopt(Schema.merged([each.schema for each in found if each.schema]))
            if labels := [each.classes for each in found if each.classes is not None]:
                self._model.classes_ = find_classes(np.concatenate(labels))
        places = [
            Place(first, each.rows, suffix) for first, each in zip(starts, found, strict=False)
        ]
        return [(place, chunk) for place, chunk in zip(places, chunks, strict=True) if place.rows]

    def _find_edges(self) -> tuple[np.ndarray, dict[int, np.ndarray], dict[Place, int]]:
        """Return those of a local fit, with its scores of levels and each chunk's checksum."""
        model, rows, chunks = self._model, self._sizes[0], self._sets[0]
        scored = model._schema.scored_levels(rows if self._earlier is None else None)
        sample, job = sample_rows(rows, model._seed), self._shared(self._job)
        wanted = (sample, np.arange(0, rows, spacing(rows)))
        lazy = [
            dask.delayed(passes.take_sample)(
                job, place, list(scored), [_within(ids, place) for ids in wanted], *chunk
            )
            for place, chunk in chunks
        ]
        futures = self._client.compute([each[part] for part in (0, 1) for each in lazy])
        checksums, taken = zip(*self._client.gather(futures[len(lazy) :]), strict=True)
        X, some_rows = map(np.concatenate, zip(*taken, strict=True))
        arguments = (self._job, self._earlier, list(scored.values()), sample, rows)
        held = self._by_worker([futures[: len(lazy)]])
        tables, weight = on_workers(
            self._client,
            shards.weigh,
            {address: (*arguments, own[0]) for address, own in held.items()},
        )
        scores = dict(zip(scored, tables, strict=True))
        if self._earlier is None:
            model._adopt(model._schema.fitted(scores, some_rows))
        data = model._schema.for_training(
            Dataset(X, None, weight, shard=Shard(ALONE, sample, rows)), scores
        )
        by_place = {place: checksum for (place, _), checksum in zip(chunks, checksums, strict=True)}
        return self._edges_from(data, scores), scores, by_place

    def _edges_from(self, sample: Dataset, scores: dict[int, np.ndarray]) -> np.ndarray:
        max_bin = int(self._model.max_bin)
        with config_context(kernels="auto"), open_kernels(HOST, None) as kernels:
            edges, few, levels = sample_edges(kernels, sample, np.arange(len(sample.X)), max_bin)
            if self._sizes[0] > SAMPLE_ROWS and len(few) > 0:
                job, *shared = map(self._shared, (self._job, scores, few, levels))
                lazy = [
                    dask.delayed(passes.find_rare_rows)(
                        job, place, *shared, _within(sample.ids, place), *chunk
                    )
                    for place, chunk in self._sets[0]
                ]
                X = np.concatenate([sample.X, *self._gather(lazy)])
                if len(X) > len(sample.X):
                    edges[few] = unweighted_edges(kernels, X, np.arange(len(X)), max_bin, few)
        return edges

    def _by_worker(self, sets: Sequence[Sequence[Any]]) -> dict[str, dict[int, list[Any]]]:
        """Leave pieces where they are, unless one's worker has no training rows."""
        futures = [future for pieces in sets for future in pieces]
        for future in distributed.as_completed(futures):
            if future.status != "finished":
                future.result()
        homes = {
            key: sorted(addresses)[:1] for key, addresses in self._client.who_has(futures).items()
        }
        addresses = sorted({address for future in sets[0] for address in homes[future.key]})
        if not all(homes.values()):
            raise RuntimeError(LOST)
        held: dict[str, dict[int, list[Any]]] = {
            address: {number: [] for number in range(len(sets))} for address in addresses
        }
        spare = cycle(addresses)
        for number, pieces in enumerate(sets):
            for future in pieces:
                (home,) = homes[future.key]
                held[home if home in held else next(spare)][number].append(future)
        return held


def _within(ids: np.ndarray, place: Place) -> np.ndarray:
    return ids[slice(*np.searchsorted(ids, [place.first, place.first + place.rows]))]
