#include "exchange/numbers.h"

#include <cstring>
#include <utility>

#include "base/element.h"
#include "base/error.h"
#include "model/graph.h"
#include "model/safetensors.h"

namespace rectifier::exchange {
namespace {

/// The bytes may lie at any address.
template <class Stored, class Result, class Convert>
std::vector<Result> converted(std::span<const std::byte> bytes, const Convert& convert) {
  std::vector<Result> results(bytes.size() / sizeof(Stored));
  Result* result = results.data();
  for (const std::byte *at = bytes.data(), *end = at + results.size() * sizeof(Stored); at != end;
       at += sizeof(Stored)) {
    Stored stored;
    std::memcpy(&stored, at, sizeof(Stored));
    *result++ = convert(stored);
  }
  return results;
}

template <class Stored, class Result = float>
std::vector<Result> cast(std::span<const std::byte> bytes) {
  return converted<Stored, Result>(bytes,
                                   [](Stored stored) { return static_cast<Result>(stored); });
}

}  // namespace

int64_t elements_of(const Dimensions& dimensions) {
  int64_t product = 1;
  for (const int64_t dimension : dimensions) {
    if (dimension < 0 || dimension > model::limits::tensor) return -1;
    product *= dimension;
    if (product > model::limits::tensor) return -1;
  }
  return product;
}

size_t size_of(DataType type) {
  if (type == DataType::f16 || type == DataType::bf16) return 2;
  if (type == DataType::f32 || type == DataType::i32) return 4;
  return type == DataType::f64 || type == DataType::i64 ? 8 : 0;
}

Tensor Tensor::of(Dimensions dimensions, const model::Values& values) {
  return {std::move(dimensions), DataType::f32, std::as_bytes(values.numbers), values.owner};
}

Tensor Tensor::of(Dimensions dimensions, std::vector<float> numbers) {
  return of(std::move(dimensions), model::Values::own(std::move(numbers)));
}

Tensor Tensor::of(Dimensions dimensions, std::vector<int64_t> numbers) {
  const auto kept = std::make_shared<const std::vector<int64_t>>(std::move(numbers));
  return {std::move(dimensions), DataType::i64, std::as_bytes(std::span(*kept)), kept};
}

model::Values Tensor::floats() const {
  using model::Values;
  switch (type) {
    case DataType::f32:
      return model::floats_in(bytes, owner);
    case DataType::f16:
      return Values::own(cast<_Float16>(bytes));
    case DataType::bf16:
      return Values::own(converted<uint16_t, float>(bytes, from_bf16));
    case DataType::f64:
      return Values::own(cast<double>(bytes));
    case DataType::i32:
      return Values::own(cast<int32_t>(bytes));
    case DataType::i64:
      return Values::own(cast<int64_t>(bytes));
    case DataType::other:
      break;
  }
  refuse("a tensor is quantised, or of another type that cannot be read");
}

std::vector<int64_t> Tensor::integers() const {
  if (!whole()) refuse("a tensor of sizes or positions does not hold whole numbers");
  return type == DataType::i32 ? cast<int32_t, int64_t>(bytes) : cast<int64_t, int64_t>(bytes);
}

}  // namespace rectifier::exchange
