#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "base/error.h"

namespace rectifier::data {

using Bytes = std::span<const uint8_t>;

/// A file that cannot be used. The message continues the file's name, as in "is empty".
class Unreadable : public InputError {
 public:
  using InputError::InputError;
};

inline std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

template <class Range>
Bytes bytes_of(const Range& values) {
  return {reinterpret_cast<const uint8_t*>(std::data(values)),
          std::size(values) * sizeof(*std::data(values))};
}

/// `count` bytes from `offset`, or Unreadable if there are fewer.
inline Bytes slice(Bytes bytes, uint64_t offset, uint64_t count) {
  if (offset > bytes.size() || count > bytes.size() - offset) throw Unreadable("is cut short");
  return bytes.subspan(offset, count);
}

enum class Endian : uint8_t { little, big };

/// The unsigned number in `count` bytes from `offset`.
inline uint64_t number_at(Bytes bytes, uint64_t offset, int count, Endian order = Endian::little) {
  const Bytes digits = slice(bytes, offset, count);
  uint64_t number = 0;
  for (int i = 0; i < count; ++i) {
    number = number << 8 | digits[order == Endian::big ? i : count - 1 - i];
  }
  return number;
}

/// XXH3, which is the same on every machine and in every release. Saved splits depend on that.
uint64_t hash_bytes(Bytes bytes, uint64_t seed = 0);

inline uint64_t hash_numbers(std::initializer_list<uint64_t> numbers) {
  return hash_bytes(bytes_of(numbers));
}

}  // namespace rectifier::data
