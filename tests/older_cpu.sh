#!/bin/sh
# Runs a command as if this x86-64 processor lacked AVX-512 (`avx2`) or any AVX (`none`).
#
#     tests/older_cpu.sh avx2 make test
#
# Each numerical library picks its own kernels, so each has its own switch.
set -eu

usage() {
    echo "usage: $0 avx2|none COMMAND..." >&2
    exit 2
}

[ $# -ge 2 ] || usage

# These are the names of NumPy 2.4 and later.
numpy_avx512="X86_V4 AVX512_ICL AVX512_SPR"

case $1 in
avx2)
    export ATEN_CPU_CAPABILITY=avx2
    export MKL_ENABLE_INSTRUCTIONS=AVX2 MKL_CBWR=AVX2
    export ONEDNN_MAX_CPU_ISA=AVX2
    export NPY_DISABLE_CPU_FEATURES="$numpy_avx512"
    export OPENBLAS_CORETYPE=Haswell
    export GLIBC_TUNABLES=glibc.cpu.hwcaps=-AVX512F,-AVX512VL
    compiler_flags="-mno-avx512f"
    ;;
none)
    export ATEN_CPU_CAPABILITY=default
    export MKL_ENABLE_INSTRUCTIONS=SSE4_2 MKL_CBWR=SSE4_2
    export ONEDNN_MAX_CPU_ISA=SSE41
    export NPY_DISABLE_CPU_FEATURES="X86_V3 $numpy_avx512"
    export OPENBLAS_CORETYPE=Nehalem
    export GLIBC_TUNABLES=glibc.cpu.hwcaps=-AVX512F,-AVX512VL,-AVX2,-FMA,-AVX
    compiler_flags="-mno-avx"
    ;;
*) usage ;;
esac
shift

# fedcore adds -march=native when it builds its C operators, but a -mno- flag outranks that.
export CC="${CC:-cc} $compiler_flags"

exec "$@"
