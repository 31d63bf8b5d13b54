#include "plan/plan.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <chrono>
#include <set>
#include <utility>

namespace rectifier::plan {

using backend::TensorId;

Plan::Plan(backend::Backend& backend, ProgramBuilder source, bool fuse, Crew* crew)
    : backend_(backend), source_(std::move(source)) {
  if (crew != nullptr) {
    whole_program_ = program();
    whole_program_.batch = program().whole_batch;
  }
  for (size_t first = 0; first < program().operations.size(); first += extents_.back().count) {
    auto kernel =
        crew == nullptr ? nullptr : crew->make_kernel(program(), program().operations[first]);
    scopes_.push_back(kernel                  ? Scope::collective
                      : source_.wholes[first] ? Scope::whole
                                              : Scope::own);
    if (!kernel) {
      const backend::Program& seen = program_for(scopes_.back());
      kernel = backend.make_kernel(
          seen, std::span(seen.operations).subspan(first, fuse ? std::dynamic_extent : 1));
    }
    extents_.push_back(
        {first, kernel->operation_count(), kernel->scratch_bytes(), kernel->overlaps()});
    kernels_.push_back(std::move(kernel));
  }
  layout_ = lay_out(program(), extents_, fuse);
}

std::vector<StepSummary> Plan::steps() const {
  std::vector<StepSummary> steps;
  for (size_t index = 0; index < kernels_.size(); ++index) {
    const StepExtent& extent = extents_[index];
    const auto operations = std::span(program().operations).subspan(extent.first, extent.count);
    StepSummary step{.layer = source_.layers[extent.first],
                     .operations = describe_all(operations),
                     .kernel = kernels_[index]->name()};
    std::set<TensorId> read;
    std::set<TensorId> written;
    for (const backend::Operation& operation : operations) {
      step.multiply_adds += multiply_adds(operation) * program_for(scopes_[index]).batch;
      for (const TensorId tensor : reads(operation)) read.insert(tensor);
      for (const TensorId tensor : writes(operation)) written.insert(tensor);
    }
    for (const auto* tensors : {&read, &written}) {
      for (const TensorId tensor : *tensors) {
        if (program().tensors[tensor].persistent || layout_.tensors[tensor] >= 0) {
          step.bytes += program().bytes(tensor);
        }
      }
    }
    steps.push_back(std::move(step));
  }
  return steps;
}

void Plan::unbind() {
  stretches_.clear();
  addresses_.clear();
  single_steps_.clear();
  arena_.reset();
}

void Plan::bind(Store& store, std::shared_ptr<std::byte> arena) {
  unbind();
  arena_ = std::move(arena);
  const auto in_arena = [this](int64_t offset) -> void* {
    return offset == ArenaLayout::nowhere ? nullptr : arena_.get() + offset;
  };
  for (const auto& [tensor, entries] : source_.tables) {
    store.write(program().tensors[tensor].name, entries.data(), program().bytes(tensor));
  }
  for (TensorId id = 0; id < std::ssize(program().tensors); ++id) {
    const backend::Tensor& tensor = program().tensors[id];
    addresses_.push_back(tensor.persistent ? store.address(tensor.name, program().bytes(id))
                                           : in_arena(layout_.tensors[id]));
  }
  launches_.clear();
  for (size_t step = 0; step < kernels_.size(); ++step) {
    launches_.push_back({kernels_[step].get(), {addresses_, in_arena(layout_.scratch[step])}});
  }
  for (size_t first = 0, end = 0; first < scopes_.size(); first = end) {
    while (end < scopes_.size() && scopes_[end] == scopes_[first]) ++end;
    stretches_.push_back(link(first, end));
  }
}

Plan::Stretch Plan::link(size_t first_step, size_t end) const {
  const Scope scope = scopes_[first_step];
  std::vector launches(launches_.begin() + first_step, launches_.begin() + end);
  // Collective kernels are not the device's, and simply run in turn.
  return {scope, scope == Scope::collective
                     ? backend_.Backend::link(program(), std::move(launches))
                     : backend_.link(program_for(scope), std::move(launches))};
}

void Plan::Stretch::run(const backend::Batch& own, const backend::Batch& whole) const {
  if (scope != Scope::own) return executable->run(whole);
  // A short batch may leave a rank without images.
  if (own.size() > 0 || whole.size() == 0) executable->run(own);
}

void Plan::run(const backend::Batch& own, const backend::Batch& whole) {
  for (const Stretch& stretch : stretches_) stretch.run(own, whole);
}

std::unique_ptr<backend::Executable> Plan::link_part(size_t first, size_t end) const {
  std::vector<backend::Launch> part;
  for (size_t step = 0; step < launches_.size(); ++step) {
    if (extents_[step].first >= first && extents_[step].first < end)
      part.push_back(launches_[step]);
  }
  return backend_.link(program(), std::move(part));
}

std::vector<double> Plan::time_steps(const backend::Batch& own, const backend::Batch& whole) {
  for (size_t step = single_steps_.size(); step < launches_.size(); ++step) {
    single_steps_.push_back(link(step, step + 1));
  }
  std::vector<double> seconds;
  backend_.synchronize();
  for (const auto& step : single_steps_) {
    const auto start = std::chrono::steady_clock::now();
    step.run(own, whole);
    backend_.synchronize();
    seconds.push_back(
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return seconds;
}

std::string describe_all(std::span<const backend::Operation> operations) {
  std::vector<std::string> parts;
  for (size_t first = 0, end = 0; first < operations.size(); first = end) {
    const std::string words = describe(operations[first]);
    while (end < operations.size() && describe(operations[end]) == words) ++end;
    parts.push_back(end - first > 1 ? fmt::format("{} x {}", end - first, words) : words);
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

size_t estimate_bytes(const backend::Program& program, bool fuse) {
  std::vector<StepExtent> steps(program.operations.size());
  for (size_t index = 0; index < steps.size(); ++index) steps[index].first = index;
  size_t bytes = lay_out(program, steps, fuse).bytes;
  for (TensorId tensor = 0; tensor < std::ssize(program.tensors); ++tensor) {
    if (program.tensors[tensor].persistent) bytes += program.bytes(tensor);
  }
  return bytes;
}

}  // namespace rectifier::plan
