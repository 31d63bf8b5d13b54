#include "backend/cuda/hopper/kernel.cuh"

namespace rectifier::backend::cuda::hopper {

template void launch_convolution<Pass::forward>(const Queue&, size_t, int, const Arguments&);

}  // namespace rectifier::backend::cuda::hopper
