#include "backend/cuda/hopper/tensor_maps.h"

#include <cuda_runtime_api.h>

#include <algorithm>

#include "backend/cuda/runtime.h"
#include "base/error.h"

namespace rectifier::backend::cuda::hopper {
namespace {

/// Asking the runtime for the driver's functions spares the module a link to the driver.
template <class Function>
Function* driver_function(const char* name) {
  void* function = nullptr;
  check(cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault),
        "find the driver's tensor maps");
  return reinterpret_cast<Function*>(function);
}

/// `box` is what the two encoders take between the tensor's strides and the copy's.
template <class Encode, class... Box>
CUtensorMap encode_map(Encode* encode, const void* address, const Axes& axes, cuuint32_t stride,
                       Box... box) {
  std::array<cuuint64_t, 4> sizes{};
  std::array<cuuint64_t, 3> strides{};
  std::ranges::copy(axes.sizes, sizes.begin());
  std::ranges::transform(axes.strides, strides.begin(),
                         [](int64_t elements) { return elements * sizeof(Bf16); });
  const std::array<cuuint32_t, 4> steps{1, stride, stride, 1};
  CUtensorMap map;
  const CUresult result =
      encode(&map, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, 4, const_cast<void*>(address), sizes.data(),
             strides.data(), box..., steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
             CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
             CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (result != CUDA_SUCCESS) {
    fail("The GPU's driver refused a tensor map (error {}); set RECTIFIER_CUDA_KERNELS=cuDNN.",
         static_cast<int>(result));
  }
  return map;
}

}  // namespace

CUtensorMap box_map(const void* address, const Axes& axes, int rows) {
  static auto* encode = driver_function<decltype(cuTensorMapEncodeTiled)>("cuTensorMapEncodeTiled");
  const std::array<cuuint32_t, 4> box{unit, 1, static_cast<cuuint32_t>(rows), 1};
  return encode_map(encode, address, axes, 1, box.data());
}

CUtensorMap window_map(const void* address, const Axes& axes, const WindowShape& window, int rows) {
  static auto* encode =
      driver_function<decltype(cuTensorMapEncodeIm2col)>("cuTensorMapEncodeIm2col");
  // The box that a window's corner may lie in, from the map's first and last pixel, as (x, y).
  const std::array lower{-window.pad, -window.pad};
  const std::array upper{window.slides ? 0 : window.pad - (window.width - 1),
                         window.pad - (window.height - 1)};
  return encode_map(encode, address, axes, window.stride, lower.data(), upper.data(),
                    cuuint32_t{unit}, static_cast<cuuint32_t>(rows));
}

}  // namespace rectifier::backend::cuda::hopper
