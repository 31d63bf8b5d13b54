#include "base/element.h"

#include <algorithm>
#include <array>

namespace rectifier {
namespace {

/// Calls `visit` with a value of the C++ type that stores `type`.
template <class Visit>
auto with_storage(ElementType type, Visit visit) {
  switch (type) {
    case ElementType::u8:
      return visit(uint8_t{});
    case ElementType::i32:
      return visit(int32_t{});
    case ElementType::bf16:
      return visit(uint16_t{});
    case ElementType::f32:
      return visit(float{});
    case ElementType::f64:
      break;
  }
  return visit(double{});
}

}  // namespace

size_t size_of(ElementType type) {
  return with_storage(type, [](auto stored) { return sizeof(stored); });
}

std::string_view name_of(ElementType type) {
  constexpr std::array<std::string_view, 5> names{"u8", "i32", "bf16", "f32", "f64"};
  return names.at(static_cast<size_t>(type));
}

std::vector<double> load_elements(const void* memory, ElementType type, int64_t count) {
  std::vector<double> values(count);
  with_storage(type, [&]<class T>(T) {
    const auto* stored = static_cast<const T*>(memory);
    std::transform(stored, stored + count, values.begin(), [](T value) -> double {
      if constexpr (std::is_same_v<T, uint16_t>) return from_bf16(value);
      return value;
    });
  });
  return values;
}

void store_elements(const std::vector<double>& values, ElementType type, void* memory) {
  with_storage(type, [&]<class T>(T) {
    std::ranges::transform(values, static_cast<T*>(memory), [](double value) -> T {
      if constexpr (std::is_same_v<T, uint16_t>) return to_bf16(static_cast<float>(value));
      return static_cast<T>(value);
    });
  });
}

}  // namespace rectifier
