"""Time fit and predict, and measure peak memory and test loss, beside the peers."""

import argparse
import json
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

from benchmarks import report
from benchmarks.contenders import FAMILIES, contenders
from benchmarks.measure import measure
from benchmarks.variants import VARIANTS

SHAPES = {
    "cpu": [
        *("100kx28", "100kx28-nan", "100kx28-frame", "1Mx28", "5Mx20", "100kx200", "100kx1000"),
        *("300kx50-f64-regression", "1kx20", "5kx20", "5kx20-frame", "50kx20"),
        *("100kx200-onehot", "30kx5000-sparse", "20kx50000-sparse", "100kx28-categories"),
        *("30kx28-7classes", "20kx16-26classes", "100kx28-ranking", "100kx28-3outputs"),
        *(f"100kx28-{variant}" for variant in VARIANTS),
        "100kx28-onerow",
    ],
    "cuda": ["100kx28", "1Mx28", "10Mx28"],
}


def parse_options():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--device", choices=list(SHAPES), default="cpu")
    parser.add_argument("--families", nargs="+", choices=list(FAMILIES), default=["gbdt"])
    parser.add_argument("--shapes", nargs="*", help="such as 100kx28 or 1Mx28-nan-f64-regression")
    parser.add_argument("--data", type=Path, help="a folder of Parquet files with a target column")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", type=Path, default=Path("benchmark.json"))
    options = parser.parse_args()
    if options.data and not any(options.data.glob("*.parquet")):
        parser.error(f"{options.data} holds no Parquet files")
    return options


def in_fresh_process(*arguments):
    """Keep one library's threads, memory and crashes away from the next."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["benchmarks.measure", "gpuboost", "numba", "sklearn.ensemble"])
    with ProcessPoolExecutor(1, context) as pool:
        try:
            return pool.submit(measure, *arguments).result()
        except Exception as error:
            print(f"{arguments[2]} failed on {arguments[1]}: {error!r}", file=sys.stderr)
            return {"error": repr(error)}


def main():
    options = parse_options()
    os.environ["OMP_NUM_THREADS"] = str(options.threads)
    files = sorted(options.data.glob("*.parquet")) if options.data else []
    names = SHAPES[options.device] if options.shapes is None else options.shapes
    names = [*names, *map(str, files)]
    places = ["device", "host"] if options.device == "cuda" else ["host"]
    settings = {key: getattr(options, key) for key in ("device", "threads", "repeats", "seed")}
    rows = {}
    record = {**report.environment(options.device), **settings, "workloads": rows}
    print(report.HEADER)
    for family, name, place in product(options.families, names, places):
        title = report.label(family, name, place)
        rows[title] = {
            contender: in_fresh_process(family, name, contender, place, options)
            for contender in contenders(family, options.device, name)
        }
        print(report.table_row(title, rows[title]), flush=True)
        # Written after every workload, so that a run that is cut short leaves its results.
        options.output.write_text(json.dumps(record, indent=1) + "\n")
    return any("error" in result for row in rows.values() for result in row.values())


if __name__ == "__main__":
    sys.exit(main())
