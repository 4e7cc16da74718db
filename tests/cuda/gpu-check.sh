#!/usr/bin/env bash
# gpu-check.sh [STAGE...]: the checks that need a real GPU, as docs/cuda.md lists them. Every one
# runs, and the failures are listed last.
cd "$(dirname "$0")/../.." || exit
build=$(realpath "${BUILD:-build}") python=${PYTHON:-python3} failed=()
export LAZULI_BUILD=$build LAZULI_TEST_DEVICE=cuda
export LD_LIBRARY_PATH=$build${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} # it may have been built elsewhere

check() {
    echo "+ $*"
    "$@" || failed+=("$*")
}

stage_runtime() {
    check "$build/tests/cuda_test"
    check "$build/tests/cuda_test" 100 500
}

stage_kernels() {
    check "$python" -m pytest -q -rs tests/python/test_cuda.py
}

# These expect full f32 products, and the last of two writes to one place to win. Those left out
# hold the CPU's elementary functions to bounds that CUDA's do not promise.
stage_ops() {
    check env LAZULI_TF32=0 LAZULI_DETERMINISTIC=1 \
        "$python" -m pytest -q -rs tests/python/test_{ops_*,gradients*,hlo_*}.py \
        -k 'not within_2_ulp and not each_part_of_a_complex_function'
}

sanitize() {
    check compute-sanitizer "$@" --target-processes all --error-exitcode 1 \
        "$python" -m pytest -q tests/python/test_cuda.py -k results_are_the_cpus
}

# Only memcheck can find a fault of ours in a library's kernel.
stage_sanitizers() {
    sanitize --tool memcheck
    sanitize --tool racecheck --kernel-name kns=lz_
    sanitize --tool synccheck --kernel-name kns=lz_
}

stage_conformance() {
    [[ $CONFORMANCE ]] && check "$python" "$CONFORMANCE" "$build/lazuli" --device cuda --every 10
}

stage_compare() {
    [[ $COMPARE ]] && check "$python" "$COMPARE" --lazuli "$build/lazuli" --device cuda
}

(($#)) || set -- runtime kernels conformance compare sanitizers ops
for stage; do
    declare -F "stage_$stage" >/dev/null || { echo "there is no stage '$stage'" >&2; exit 2; }
done
echo 'func.func @main() { return }' | "$build/lazuli" run - --device cuda || exit
"$build/lazuli" devices
for stage; do
    "stage_$stage"
done

((${#failed[@]} == 0)) || { printf 'failed: %s\n' "${failed[@]}"; exit 1; }
