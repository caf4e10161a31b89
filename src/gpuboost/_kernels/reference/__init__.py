"""Kernels in the Array API alone: the specification, and the oracle for the tuned ones.

They loop over nodes on the host, so unlike the others they do wait for the device.
"""

from gpuboost._backend import Backend
from gpuboost._kernels.contract import Kernels
from gpuboost._kernels.reference import (
    binning,
    gradients,
    groups,
    histograms,
    partition,
    sampling,
    search,
    splits,
    steps,
    traversal,
    weighing,
)


class ReferenceKernels(Kernels):
    def __init__(self, backend: Backend) -> None:
        self.backend = backend

    gather_columns = staticmethod(binning.gather_columns)
    bin_columns = staticmethod(binning.bin_columns)
    interleave = staticmethod(binning.interleave)
    apply = staticmethod(gradients.apply)
    for_each = staticmethod(steps.for_each)
    for_all = staticmethod(steps.for_all)
    group_sums = staticmethod(groups.group_sums)
    group_quantiles = staticmethod(groups.group_quantiles)
    softmax = staticmethod(gradients.softmax)
    measure_gradients = staticmethod(gradients.measure_gradients)
    round_gradients = staticmethod(gradients.round_gradients)
    fill_root = staticmethod(gradients.fill_root)
    build_histograms = staticmethod(histograms.build_histograms)
    find_splits = staticmethod(splits.find_splits)
    value_children = staticmethod(splits.value_children)
    count_draws = staticmethod(sampling.count_draws)
    weigh_nodes = staticmethod(weighing.weigh_nodes)
    search_nodes = staticmethod(search.search_nodes)
    add_children = staticmethod(partition.add_children)
    partition = staticmethod(partition.partition)
    add_trees = staticmethod(traversal.add_trees)
