"""Bagging and forests: members fitted independently, each to a sample of its own."""

from collections.abc import Iterator, Sequence
from functools import partial

from gpuboost._backend import Array
from gpuboost._ensembles.committees import Committee
from gpuboost._ensembles.learners import Learner, Lesson
from gpuboost._ensembles.progress import ProgressBar
from gpuboost._ensembles.sampling import Bag
from gpuboost._formulas.primitives import to_float
from gpuboost._kernels.contract import Kernels


def fit_members(
    kernels: Kernels, learner: Learner, bags: Sequence[Bag], weight: Array | None, verbose: bool
) -> Committee:
    def lesson(bag: Bag, own: Kernels) -> Lesson:
        progress.update()
        counts = None if bag.rows.takes_all else bag.rows.row_counts(own, bag.key)
        features = None if bag.features.takes_all else bag.features.features(bag.key)
        return Lesson(bag.key, counts, weight, features)

    with ProgressBar(total=len(bags), unit="member", disable=not verbose) as progress:
        members = learner.fit_many(kernels, [partial(lesson, bag) for bag in bags])
        return learner.committee(kernels, list(members))


def out_of_bag(
    kernels: Kernels, committee: Committee, bags: Sequence[Bag], X: Array
) -> Iterator[Array]:
    """After each member, average a row's answers over those that left it out, or else give NaN."""
    xp = kernels.backend.xp
    total = voters = 0.0
    for bag, answer in zip(bags, committee.answers(kernels, X), strict=True):
        is_out = to_float(bag.rows.row_counts(kernels, bag.key) == 0)
        total, voters = total + answer * is_out, voters + is_out
        yield total / xp.where(voters > 0, voters, xp.nan)
