#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

namespace rectifier {

enum class ElementType : uint8_t { u8, i32, bf16, f32, f64 };

size_t size_of(ElementType type);
std::string_view name_of(ElementType type);

inline float from_bf16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

/// Rounds to nearest, ties to even; a NaN stays one.
inline uint16_t to_bf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if ((bits & 0x7FFFFFFFU) > 0x7F800000U) return 0x7FC0;
  return static_cast<uint16_t>((bits + 0x7FFFU + ((bits >> 16) & 1U)) >> 16);
}

/// Slow, exact access to memory of any element type, for the reference and for checks.
std::vector<double> load_elements(const void* memory, ElementType type, int64_t count);
void store_elements(const std::vector<double>& values, ElementType type, void* memory);

}  // namespace rectifier
