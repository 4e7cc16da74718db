#!/usr/bin/env bash
# The checks that need a real GPU: see docs/cuda.md. Every one runs, and the failures are listed last.
cd "$(dirname "$0")/../.." || exit
build=${BUILD:-build} python=${PYTHON:-python3} failed=()
export LAZULI_BUILD=$build LAZULI_TEST_DEVICE=cuda

check() {
    echo "+ $*"
    "$@" || failed+=("$*")
}

echo 'func.func @main() { return }' | "$build/lazuli" run - --device cuda || exit
"$build/lazuli" devices

check "$build/tests/cuda_test"
check "$build/tests/cuda_test" 100 500
check "$python" -m pytest -q -rs tests/python/test_cuda.py
# These expect full f32 products, and the last of two writes to one place to win.
check env LAZULI_TF32=0 LAZULI_DETERMINISTIC=1 \
    "$python" -m pytest -q -rs tests/python/test_{ops_*,gradients*,hlo_*}.py
for tool in memcheck racecheck synccheck; do
    check compute-sanitizer --tool $tool --target-processes all --error-exitcode 1 \
        "$python" -m pytest -q tests/python/test_cuda.py -k results_are_the_cpus
done
[[ $CONFORMANCE ]] && check "$python" "$CONFORMANCE" "$build/lazuli" --device cuda --every 10
[[ $COMPARE ]] && check "$python" "$COMPARE" --lazuli "$build/lazuli" --device cuda

((${#failed[@]} == 0)) || { printf 'failed: %s\n' "${failed[@]}"; exit 1; }
