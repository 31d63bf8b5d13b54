#include "backend/cpu/peaks.h"

#include <algorithm>
#include <chrono>

#include "backend/cpu/panels.h"
#include "base/memory.h"

namespace rectifier::backend::cpu {
namespace {

/// The shortest of a few runs of `body` on every thread at once.
double best_seconds(const Machine& machine, ThreadPool::Body body) {
  std::chrono::duration<double> best = std::chrono::hours(1);
  for (int round = 0; round < 5; ++round) {
    const auto start = std::chrono::steady_clock::now();
    machine.pool.parallel_for(machine.threads(), body);
    best = std::min<decltype(best)>(best, std::chrono::steady_clock::now() - start);
  }
  return best.count();
}

double multiplication_rate(const Machine& machine) {
  constexpr int repeats = 40000;
  const ProductRoutines& products = machine.products;
  const int depth = 64 * products.depth_per_word;
  const Panels panels = Panels::of_columns(products, products.slab, depth);
  const double seconds = best_seconds(machine, [&](int64_t /*task*/, int /*worker*/) {
    const auto memory = allocate_pages(2 * panels.bytes());
    auto* floats = reinterpret_cast<float*>(memory.get());
    std::fill_n(floats, panels.floats(), 0.3F);
    Prefetcher idle;
    for (int repeat = 0; repeat < repeats; ++repeat) {
      products.multiply(panels.at(floats, 0), row_group, panels.at(floats, 0), products.slab, depth,
                        floats + panels.floats(), products.slab, false, idle);
    }
  });
  return double{repeats} * row_group * products.slab * depth * machine.threads() / seconds;
}

double memory_rate(const Machine& machine) {
  const int64_t each = std::max<int64_t>((int64_t{1} << 23) / machine.threads(), 1 << 20);
  const auto memory = allocate_pages(2 * each * machine.threads() * sizeof(float));
  const double seconds = best_seconds(machine, [&](int64_t task, int /*worker*/) {
    float* velocity = reinterpret_cast<float*>(memory.get()) + 2 * each * task;
    machine.pointwise.update(velocity, velocity, velocity + each, each, {});
  });
  return 4.0 * sizeof(float) * static_cast<double>(each) * machine.threads() / seconds;
}

}  // namespace

Peaks measure_peaks(const Machine& machine) {
  return {multiplication_rate(machine), memory_rate(machine)};
}

}  // namespace rectifier::backend::cpu
