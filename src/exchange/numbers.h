#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "model/values.h"

// Other tools' tensors.
namespace rectifier::exchange {

using Dimensions = std::vector<int64_t>;

/// Their product, or -1 if one is negative or it passes the limit for a tensor.
int64_t elements_of(const Dimensions& dimensions);

/// With ONNX's numbers.
enum class DataType : int32_t {
  other = 0,
  f32 = 1,
  i32 = 6,
  i64 = 7,
  f16 = 10,
  f64 = 11,
  bf16 = 16
};

/// 0 for any other type.
size_t size_of(DataType type);

struct Tensor {
  Dimensions dimensions;
  DataType type = DataType::f32;
  std::span<const std::byte> bytes;  ///< they fill the dimensions, unless the type is unknown
  std::shared_ptr<const void> owner;

  static Tensor of(Dimensions dimensions, const model::Values& values);
  static Tensor of(Dimensions dimensions, std::vector<float> numbers);
  static Tensor of(Dimensions dimensions, std::vector<int64_t> numbers);

  bool whole() const { return type == DataType::i32 || type == DataType::i64; }
  /// In place where that is possible. Both refuse an unknown type.
  model::Values floats() const;
  std::vector<int64_t> integers() const;
};

}  // namespace rectifier::exchange
