#pragma once

#include "backend/cuda/kernels/block.h"

namespace rectifier::backend::cuda {

/// Combines `value(thread)` of all threads, in a fixed order, and gives every thread the result.
template <class Value, class Combine>
RECTIFIER_INLINE auto reduce(const Block& block, const Value& value, const Combine& combine) {
  constexpr int fan = 16;
  static_assert(fan * fan == block_threads);
  using Result = decltype(value(0));
  auto* shared = static_cast<Result*>(block.shared);
  const auto fold = [&](const Result* first, int stride) {
    Result result = first[0];
    for (int i = 1; i < fan; ++i) result = combine(result, first[i * stride]);
    return result;
  };
  block.each([&](int thread) { shared[thread] = value(thread); });
  block.share(fan, [&](int lane) { shared[block_threads + lane] = fold(shared + lane, fan); });
  const Result result = fold(shared + block_threads, 1);
  block.each([](int) {});  // all have read it before the memory is used again
  return result;
}

template <class Value>
RECTIFIER_INLINE auto reduce_sum(const Block& block, const Value& value) {
  return reduce(block, value, [](const auto& a, const auto& b) { return a + b; });
}

template <class Result>
constexpr size_t reduce_bytes = sizeof(Result) * (block_threads + 16);

}  // namespace rectifier::backend::cuda
