#pragma once

#include <memory>
#include <vector>

#include "backend/backend.h"
#include "plan/arena.h"
#include "plan/builder.h"
#include "plan/crew.h"
#include "plan/engine.h"
#include "plan/store.h"

namespace rectifier::plan {

/// A program with its kernels chosen and its memory laid out.
class Plan {
 public:
  /// A program with collective operations needs a crew.
  Plan(backend::Backend& backend, ProgramBuilder source, bool fuse, Crew* crew = nullptr);
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  const backend::Program& program() const { return source_.program; }
  size_t arena_bytes() const { return layout_.bytes; }
  std::vector<StepSummary> steps() const;

  /// Gives every tensor its address. `arena` has at least arena_bytes().
  void bind(Store& store, std::shared_ptr<std::byte> arena);
  void unbind();
  bool bound() const { return !addresses_.empty(); }

  void run(const backend::Batch& batch) { run(batch, batch); }
  /// With this rank's images, and every rank's.
  void run(const backend::Batch& own, const backend::Batch& whole);
  /// The kernels of the operations [first, end), to be run by themselves.
  std::unique_ptr<backend::Executable> link_part(size_t first, size_t end) const;
  void* address(backend::TensorId tensor) const { return addresses_[tensor]; }
  const std::string& layer_of(size_t operation) const { return source_.layers[operation]; }
  /// Runs a kernel at a time, and returns the seconds that each took.
  std::vector<double> time_steps(const backend::Batch& own, const backend::Batch& whole);

 private:
  /// Whose images a kernel works on.
  enum class Scope : uint8_t { own, whole, collective };

  /// Kernels in a row that have one scope.
  struct Stretch {
    Scope scope;
    std::unique_ptr<backend::Executable> executable;

    void run(const backend::Batch& own, const backend::Batch& whole) const;
  };

  const backend::Program& program_for(Scope scope) const {
    return scope == Scope::whole ? whole_program_ : program();
  }
  Stretch link(size_t first_step, size_t end) const;

  backend::Backend& backend_;
  ProgramBuilder source_;
  backend::Program whole_program_;  ///< the same with every rank's batch, as its kernels see it
  std::vector<Scope> scopes_;       ///< by kernel
  std::vector<std::unique_ptr<backend::Kernel>> kernels_;
  std::vector<StepExtent> extents_;
  ArenaLayout layout_;

  std::shared_ptr<std::byte> arena_;
  std::vector<void*> addresses_;
  std::vector<backend::Launch> launches_;
  std::vector<Stretch> stretches_;
  std::vector<Stretch> single_steps_;
};

/// The operations in words, with repeats counted: "conv ..., bias+relu" or "12 x update".
std::string describe_all(std::span<const backend::Operation> operations);

/// The memory that `program` needs apart from kernels' scratch, found without making any kernel.
size_t estimate_bytes(const backend::Program& program, bool fuse);

}  // namespace rectifier::plan
