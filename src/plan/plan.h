#pragma once

#include <memory>
#include <vector>

#include "backend/backend.h"
#include "plan/arena.h"
#include "plan/builder.h"
#include "plan/engine.h"
#include "plan/store.h"

namespace rectifier::plan {

/// A program with its kernels chosen and its memory laid out.
class Plan {
 public:
  Plan(backend::Backend& backend, ProgramBuilder source, bool fuse);
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  const backend::Program& program() const { return source_.program; }
  size_t arena_bytes() const { return layout_.bytes; }
  std::vector<StepSummary> steps() const;

  /// Gives every tensor its address. `arena` has at least arena_bytes().
  void bind(Store& store, std::shared_ptr<std::byte> arena);
  void unbind();
  bool bound() const { return executable_ != nullptr; }

  void run(const backend::Batch& batch) { executable_->run(batch); }
  /// The kernels of the operations [first, end), to be run by themselves.
  std::unique_ptr<backend::Executable> link_part(size_t first, size_t end) const;
  void* address(backend::TensorId tensor) const { return addresses_[tensor]; }
  const std::string& layer_of(size_t operation) const { return source_.layers[operation]; }
  /// Runs a kernel at a time, and returns the seconds that each took.
  std::vector<double> time_steps(const backend::Batch& batch);

 private:
  backend::Backend& backend_;
  ProgramBuilder source_;
  std::vector<std::unique_ptr<backend::Kernel>> kernels_;
  std::vector<StepExtent> extents_;
  ArenaLayout layout_;

  std::shared_ptr<std::byte> arena_;
  std::vector<void*> addresses_;
  std::vector<backend::Launch> launches_;
  std::unique_ptr<backend::Executable> executable_;
  std::vector<std::unique_ptr<backend::Executable>> single_steps_;
};

/// The operations in words, with repeats counted: "conv ..., bias+relu" or "12 x update".
std::string describe_all(std::span<const backend::Operation> operations);

/// The memory that `program` needs apart from kernels' scratch, found without making any kernel.
size_t estimate_bytes(const backend::Program& program, bool fuse);

}  // namespace rectifier::plan
