#include "plan/transfer.h"

#include <algorithm>
#include <vector>

namespace rectifier::plan {
namespace {

// Conversions go in pieces, which stay in the cache and hold no second copy.
constexpr size_t piece_size = 1 << 20;

template <class T, class Convert>
void upload_pieces(backend::Backend& backend, std::span<const float> values, void* device_memory,
                   Convert convert) {
  std::vector<T> piece(std::min(values.size(), piece_size));
  for (size_t start = 0; start < values.size(); start += piece_size) {
    const size_t count = std::min(piece_size, values.size() - start);
    std::ranges::transform(values.subspan(start, count), piece.begin(), convert);
    backend.upload(static_cast<T*>(device_memory) + start, piece.data(), count * sizeof(T));
  }
}

template <class T, class Convert>
void download_pieces(backend::Backend& backend, const void* device_memory, std::span<float> values,
                     Convert convert) {
  std::vector<T> piece(std::min(values.size(), piece_size));
  for (size_t start = 0; start < values.size(); start += piece_size) {
    const size_t count = std::min(piece_size, values.size() - start);
    backend.download(piece.data(), static_cast<const T*>(device_memory) + start, count * sizeof(T));
    std::ranges::transform(std::span(piece).first(count), &values[start], convert);
  }
}

}  // namespace

void upload_as(backend::Backend& backend, std::span<const float> values, ElementType type,
               void* device_memory) {
  if (type == ElementType::bf16) {
    upload_pieces<uint16_t>(backend, values, device_memory, [](float x) { return to_bf16(x); });
  } else if (type == ElementType::f64) {
    upload_pieces<double>(backend, values, device_memory, [](float x) { return double{x}; });
  } else {
    backend.upload(device_memory, values.data(), values.size_bytes());
  }
}

void download_as(backend::Backend& backend, const void* device_memory, ElementType type,
                 std::span<float> values) {
  if (type == ElementType::bf16) {
    download_pieces<uint16_t>(backend, device_memory, values,
                              [](uint16_t x) { return from_bf16(x); });
  } else if (type == ElementType::f64) {
    download_pieces<double>(backend, device_memory, values,
                            [](double x) { return static_cast<float>(x); });
  } else {
    backend.download(values.data(), device_memory, values.size_bytes());
  }
}

}  // namespace rectifier::plan
