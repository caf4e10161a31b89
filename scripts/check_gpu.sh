#!/usr/bin/env bash
# Check a GPU machine in under eight minutes: self-check, GPU tests, compute-sanitizer, benchmark.
#
#   scripts/check_gpu.sh [RESULTS_FOLDER]
#
# Every step runs even if an earlier one fails, and leaves a log. The exit status is 1 if any
# failed. On a machine without a network, wheels in ./wheels supply missing packages.
set -u
mkdir -p "${1:-gpu-results}"
results=$(cd "${1:-gpu-results}" && pwd)
cd "$(dirname "$0")/.." || exit 1
python=${PYTHON:-python3}
packages=$(mktemp -d)
trap 'rm -rf "$packages"' EXIT
export PYTHONPATH="$PWD/src:$packages${PYTHONPATH:+:$PYTHONPATH}"
deadline=$((SECONDS + 470))
status=0
: >"$results/summary.txt"

# step NAME SECONDS COMMAND...: no step may run past its own limit or the deadline.
step() {
    local name=$1 start=$SECONDS limit=$(($2 < deadline - SECONDS ? $2 : deadline - SECONDS))
    shift 2
    local outcome=passed
    timeout --kill-after=2 "$((limit > 0 ? limit : 1))" "$@" >"$results/$name.log" 2>&1 ||
        { outcome="FAILED with status $?"; status=1; }
    tail -n 12 "$results/$name.log"
    echo "$name: $outcome in $((SECONDS - start)) s" | tee -a "$results/summary.txt"
}

if compgen -G 'wheels/*.whl' >/dev/null; then
    step install 20 "$python" -m pip install --no-index --no-deps --target "$packages" wheels/*.whl
fi
step card 5 nvidia-smi
step self-check 60 "$python" -m gpuboost
step tests 110 "$python" -m pytest -q --require-gpu -m gpu -k "not cupy-reference"
for tool in memcheck racecheck initcheck synccheck; do
    step "$tool" 30 compute-sanitizer --tool "$tool" --error-exitcode 1 \
        "$python" -m pytest -q --require-gpu tests/test_parity.py tests/test_ensemble_parity.py \
        -k "same_bits and cuda and (multiclass or wide or large or forest or regressor)"
done
step benchmark 170 "$python" -m benchmarks --device cuda --repeats 2 \
    --output "$results/benchmark.json"
step families 60 "$python" -m benchmarks --device cuda --repeats 1 --shapes 20kx28 \
    --families stump tree adaboost bagging forest extra-trees --output "$results/families.json"
# Last, because CuPy compiles a kernel for every operation that these use.
step reference-tests 120 "$python" -m pytest -q --require-gpu -k cupy-reference

cat "$results/summary.txt"
exit "$status"
