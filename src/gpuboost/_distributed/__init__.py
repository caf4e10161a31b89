"""Training on Dask: chunks of rows, the workers that hold them, and the sums between those."""
