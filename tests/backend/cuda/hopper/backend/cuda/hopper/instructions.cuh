#pragma once

#include <cuda.h>

#include <barrier>
#include <condition_variable>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>

// Stands in for Hopper's instructions, as far as the finishing warps use them. One block runs at a
// time, with a host thread for each of those warps' threads.
#define __device__

namespace rectifier::backend::cuda::hopper {

struct Dimension {
  int x = 0;
};
inline Dimension blockIdx;  // NOLINT(readability-identifier-naming)
inline Dimension gridDim;   // NOLINT(readability-identifier-naming)

struct HostBlock {
  struct Phases {
    int arrivals = 0;
    int missing = 0;
    int parity = 0;
    std::condition_variable ended;
  };

  int rank = 0;
  std::optional<std::barrier<>> finishers;
  std::mutex mutex;
  std::map<uint32_t, Phases> barriers;
};
inline HostBlock host_block;

inline uint32_t shared_address(const void* /*pointer*/) { return 0; }
inline int rank_in_cluster() { return host_block.rank; }
inline void prefetch_map(const CUtensorMap& /*map*/) {}
inline void prefetch_to_l2(const void* /*address*/) {}

template <int Threads>
void synchronize_warps() {
  host_block.finishers->arrive_and_wait();
}

struct Barrier {
  uint32_t address;

  void initialise(int arrivals) const {
    HostBlock::Phases& phases = host_block.barriers[address];
    phases.arrivals = phases.missing = arrivals;
    phases.parity = 0;
  }
  static void publish() {}

  void arrive() const {
    const std::lock_guard lock(host_block.mutex);
    HostBlock::Phases& phases = host_block.barriers.at(address);
    if (--phases.missing > 0) return;
    phases.missing = phases.arrivals;
    phases.parity ^= 1;
    phases.ended.notify_all();
  }

  void wait(int parity) const {
    std::unique_lock lock(host_block.mutex);
    HostBlock::Phases& phases = host_block.barriers.at(address);
    phases.ended.wait(lock, [&] { return phases.parity != parity; });
  }
};

}  // namespace rectifier::backend::cuda::hopper
