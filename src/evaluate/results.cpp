#include "evaluate/results.h"

#include <vector>

namespace rectifier::evaluate {
namespace {

// The bytes are a list of arrays, each after its length.

template <class T>
void put(std::span<const T> values, std::string& bytes) {
  const uint64_t count = values.size();
  bytes.append(reinterpret_cast<const char*>(&count), sizeof(count));
  bytes.append(reinterpret_cast<const char*>(values.data()), values.size_bytes());
}

void take_bytes(std::string_view& bytes, void* to, size_t count) {
  bytes.remove_prefix(bytes.copy(static_cast<char*>(to), count));
}

template <class Array>
Array take(std::string_view& bytes) {
  uint64_t count = 0;
  take_bytes(bytes, &count, sizeof(count));
  Array values(count, typename Array::value_type{});
  take_bytes(bytes, values.data(), std::span(values).size_bytes());
  return values;
}

}  // namespace

std::string pack(const Results& results) {
  std::string bytes;
  put(results.items, bytes);
  put(results.probabilities, bytes);
  put(results.features, bytes);
  put(results.totals ? std::span(&*results.totals, 1) : std::span<const backend::Totals>(), bytes);
  for (const data::Skipped& file : results.skipped) {
    put<char>(file.path, bytes);
    put<char>(file.reason, bytes);
  }
  return bytes;
}

void unpack(std::string_view packed, FunctionRef<void(const Results&)> receive) {
  const auto items = take<std::vector<uint32_t>>(packed);
  const auto probabilities = take<std::vector<float>>(packed);
  const auto features = take<std::vector<float>>(packed);
  const auto totals = take<std::vector<backend::Totals>>(packed);
  std::vector<data::Skipped> skipped;
  while (!packed.empty()) skipped.push_back({take<std::string>(packed), take<std::string>(packed)});
  receive({items, skipped, probabilities, features,
           totals.empty() ? std::nullopt : std::optional(totals.front())});
}

}  // namespace rectifier::evaluate
