#include "plan/arena.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

#include "base/shape.h"

namespace rectifier::plan {
namespace {

using backend::TensorId;

constexpr size_t alignment = 256;

/// Memory that is needed from step `born` to step `dies`, inclusive.
struct Buffer {
  size_t bytes = 0;
  size_t born = 0;
  size_t dies = 0;
  size_t offset = 0;
};

/// The input and the output that an operation may keep in the same memory.
std::optional<std::pair<TensorId, TensorId>> overwritable(const backend::Operation& operation) {
  if (const auto* op = std::get_if<backend::TailForward>(&operation)) {
    if (op->tail.elementwise()) return std::pair(op->input, op->output);
  }
  if (const auto* op = std::get_if<backend::TailBackward>(&operation)) {
    if (op->tail.elementwise() && op->input_gradient != backend::no_tensor) {
      return std::pair(op->output_gradient, op->input_gradient);
    }
  }
  if (const auto* op = std::get_if<backend::NormBackward>(&operation)) {
    if (op->input_gradient != backend::no_tensor) {
      return std::pair(op->output_gradient, op->input_gradient);
    }
  }
  if (const auto* op = std::get_if<backend::Trim>(&operation)) {
    return std::pair(op->input, op->output);
  }
  return std::nullopt;
}

/// A buffer for each tensor; that of a tensor which needs no place in the arena has no bytes.
std::vector<Buffer> find_lives(const backend::Program& program,
                               const std::vector<StepExtent>& steps) {
  std::vector<Buffer> buffers(program.tensors.size());
  const auto room = [&](TensorId tensor) {
    return program.tensors[tensor].persistent ? 0 : program.bytes(tensor);
  };
  for (size_t step = 0; step < steps.size(); ++step) {
    const size_t end = steps[step].overlaps ? steps.size() : step;
    for (size_t index = 0; index < steps[step].count; ++index) {
      const backend::Operation& operation = program.operations[steps[step].first + index];
      for (const TensorId tensor : reads(operation)) {
        Buffer& buffer = buffers[tensor];
        buffer.dies = std::max(buffer.dies, end);
        buffer.bytes = buffer.born == step ? 0 : room(tensor);
      }
      for (const TensorId tensor : writes(operation)) buffers[tensor] = {room(tensor), step, end};
    }
  }
  return buffers;
}

/// Largest first, each at the lowest offset that is free for its whole life.
size_t place(std::vector<Buffer>& buffers) {
  std::vector<Buffer*> waiting;
  for (Buffer& buffer : buffers) {
    if (buffer.bytes > 0) waiting.push_back(&buffer);
  }
  std::ranges::stable_sort(waiting, std::greater(), &Buffer::bytes);

  std::vector<const Buffer*> placed;  // by offset
  size_t total = 0;
  for (Buffer* buffer : waiting) {
    for (const Buffer* other : placed) {
      if (other->dies < buffer->born || other->born > buffer->dies) continue;
      if (buffer->offset + buffer->bytes <= other->offset) break;
      buffer->offset = std::max(buffer->offset, round_up(other->offset + other->bytes, alignment));
    }
    placed.insert(std::ranges::upper_bound(placed, buffer->offset, {}, &Buffer::offset), buffer);
    total = std::max(total, round_up(buffer->offset + buffer->bytes, alignment));
  }
  return total;
}

}  // namespace

ArenaLayout lay_out(const backend::Program& program, const std::vector<StepExtent>& steps,
                    bool in_place) {
  std::vector<Buffer> buffers = find_lives(program, steps);
  std::vector<size_t> home(buffers.size());  // the buffer that holds each tensor
  std::iota(home.begin(), home.end(), 0);
  for (size_t step = 0; step < steps.size(); ++step) {
    const auto pair = overwritable(program.operations[steps[step].first]);
    if (in_place && pair && steps[step].count == 1) {
      Buffer& input = buffers[home[pair->first]];
      Buffer& output = buffers[pair->second];
      if (input.dies == step && input.bytes == output.bytes && input.bytes > 0) {
        input.dies = output.dies;
        output.bytes = 0;
        home[pair->second] = home[pair->first];
      }
    }
  }
  for (size_t step = 0; step < steps.size(); ++step) {
    buffers.push_back(
        {steps[step].scratch_bytes, step, steps[step].overlaps ? steps.size() : step});
  }

  ArenaLayout layout{.bytes = place(buffers)};
  const auto offset = [&](size_t buffer) {
    return buffers[buffer].bytes > 0 ? static_cast<int64_t>(buffers[buffer].offset)
                                     : ArenaLayout::nowhere;
  };
  for (const size_t buffer : home) layout.tensors.push_back(offset(buffer));
  for (size_t step = 0; step < steps.size(); ++step) {
    layout.scratch.push_back(offset(home.size() + step));
  }
  return layout;
}

}  // namespace rectifier::plan
