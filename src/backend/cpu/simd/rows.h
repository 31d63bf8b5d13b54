#pragma once

#include <cstddef>
#include <cstdint>

#include "base/element.h"

namespace rectifier::backend::cpu {

/// A matrix of bf16 or f32 whose rows are `stride` elements apart. In a map, a row is a pixel.
struct Rows {
  std::byte* data = nullptr;
  ElementType type = ElementType::f32;
  int64_t stride = 0;

  Rows() = default;
  // One type serves for reading and for writing; parameter names say which.
  Rows(const void* start, ElementType element_type, int64_t row_stride)
      : data(static_cast<std::byte*>(const_cast<void*>(start))),
        type(element_type),
        stride(row_stride) {}
  Rows(const float* start, int64_t row_stride) : Rows(start, ElementType::f32, row_stride) {}

  int64_t element_bytes() const { return type == ElementType::bf16 ? 2 : 4; }

  /// Asks for its first rows and columns to be brought into the cache, unless it is absent.
  void prefetch(int64_t rows, int64_t columns) const {
    for (int64_t row = 0; row < rows && data != nullptr; ++row) {
      const std::byte* start = data + row * stride * element_bytes();
      for (int64_t byte = 0; byte < columns * element_bytes(); byte += 64)
        __builtin_prefetch(start + byte, 0, 2);
    }
  }

  /// The matrix that starts at that element. An absent matrix stays absent.
  Rows at(int64_t row, int64_t column = 0) const {
    if (data == nullptr) return *this;
    return {data + (row * stride + column) * element_bytes(), type, stride};
  }
};

}  // namespace rectifier::backend::cpu
