#pragma once

/// Compiles a function for AVX2 too, and chooses at run time. AVX2 alone has no fused
/// multiply-add, so both versions give the same bits.
#if defined(__x86_64__) && defined(__linux__)
#define RECTIFIER_VECTORISE __attribute__((target_clones("avx2", "default")))
#else
#define RECTIFIER_VECTORISE
#endif
