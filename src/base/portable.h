#pragma once

/// Marks a function that both the host and CUDA kernels call.
#ifdef __CUDACC__
#define RECTIFIER_PORTABLE __host__ __device__
#else
#define RECTIFIER_PORTABLE
#endif
