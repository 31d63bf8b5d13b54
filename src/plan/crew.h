#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "backend/backend.h"
#include "cluster/ranks.h"

namespace rectifier::plan {

/// Runs a rank's collective operations, over its device's link or else the host's.
class Crew {
 public:
  /// All ranks make theirs together.
  Crew(backend::Backend& backend, const cluster::Ranks& ranks);
  ~Crew();
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;

  /// Null unless the operation is a collective one. The program outlives the kernel.
  std::unique_ptr<backend::Kernel> make_kernel(const backend::Program& program,
                                               const backend::Operation& operation);

  /// Says where each rank's images lie in the next micro-batch, and whether it ends a step.
  void begin_turn(std::vector<Range> images, bool last);
  void finish_sums() { link_.finish_sums(); }

  int64_t bytes_sent() const { return bytes_sent_; }

 private:
  class ExchangeKernel;
  class SumKernel;

  backend::Backend& backend_;
  const cluster::Ranks& ranks_;
  std::unique_ptr<backend::Link> device_link_;
  backend::Link& link_;
  std::vector<Range> images_;
  bool last_ = true;
  int64_t bytes_sent_ = 0;
};

}  // namespace rectifier::plan
