#pragma once

/// Compiles a function for AVX2 too, and chooses at run time. AVX2 alone has no fused
/// multiply-add, so both versions give the same bits. The choice is made before ThreadSanitizer
/// has started, which it cannot bear.
#if defined(__x86_64__) && defined(__linux__) && !defined(__SANITIZE_THREAD__)
#define RECTIFIER_VECTORISE __attribute__((target_clones("avx2", "default")))
#else
#define RECTIFIER_VECTORISE
#endif
