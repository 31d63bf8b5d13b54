#include "backend/cuda/trial.h"

#include <algorithm>
#include <map>

#include "backend/cuda/kernels/jobs.h"

namespace rectifier::backend::cuda {

Trial::Trial(const Program& program, std::span<const Operation> operations, size_t scratch_bytes,
             DeviceMemory& memory, const Queue& queue)
    : program_(program), queue_(queue), addresses_(program.tensors.size()) {
  std::set<TensorId> inputs;
  for (const Operation& operation : operations) {
    for (const TensorId tensor : reads(operation)) inputs.insert(tensor);
  }
  for (const Operation& operation : operations) {
    for (const TensorId tensor : writes(operation)) {
      const bool stays_inside = inputs.erase(tensor) > 0 && has_one_reader(program, tensor);
      if (!stays_inside) results_.push_back(tensor);
    }
  }

  std::map<TensorId, size_t> offsets;
  size_t bytes = round_up<size_t>(scratch_bytes, 256);
  const auto place = [&](TensorId tensor) {
    offsets[tensor] = bytes;
    bytes += round_up<size_t>(program.bytes(tensor), 256);
  };
  std::ranges::for_each(inputs, place);
  std::ranges::for_each(results_, place);
  memory_ = memory.try_allocate(bytes + sizeof(Step));
  if (!memory_) return;

  for (const auto& [tensor, offset] : offsets) addresses_[tensor] = memory_.get() + offset;
  frame_ = {addresses_, memory_.get()};
  const Step step{.images = program.batch, .whole_size = program.batch};
  queue_.step = reinterpret_cast<const Step*>(memory_.get() + bytes);
  check(cudaMemcpyAsync(memory_.get() + bytes, &step, sizeof step, cudaMemcpyHostToDevice,
                        queue.stream),
        "fill memory");
  fill(inputs, operations);
}

void Trial::fill(const std::set<TensorId>& inputs, std::span<const Operation> operations) const {
  const auto* norm = std::get_if<NormBackward>(&operations.back());
  for (const TensorId tensor : inputs) {
    if (norm != nullptr && tensor == norm->norm.running_variance) {  // it must be positive
      check(cudaMemsetAsync(addresses_[tensor], 0x3F, program_.bytes(tensor), queue_.stream),
            "fill memory");
    } else {
      fill_with_noise(queue_, addresses_[tensor], program_.type(tensor),
                      program_.elements(tensor, program_.batch), tensor);
    }
  }
}

std::vector<std::vector<double>> Trial::results(const Job& job) const {
  for (const TensorId tensor : results_) {
    check(cudaMemsetAsync(addresses_[tensor], 0xFF, program_.bytes(tensor), queue_.stream),
          "fill memory");
  }
  job.enqueue(queue_, frame_);
  std::vector<std::vector<double>> found;
  for (const TensorId tensor : results_) found.push_back(pieces(tensor));
  return found;
}

std::vector<double> Trial::pieces(TensorId tensor) const {
  constexpr int64_t most_pieces = 1021;
  const size_t size = size_of(program_.type(tensor));
  const int64_t elements = program_.elements(tensor, program_.batch);
  const int64_t length = std::min<int64_t>(elements, 32);
  const int64_t count = std::min(elements / length, most_pieces);
  const int64_t pitch = count == 1 ? length : (elements - length) / (count - 1);
  // The pieces end with the tensor, since that is where tiles are cut short.
  const std::byte* first =
      frame_.at<std::byte>(tensor) + (elements - length - (count - 1) * pitch) * size;
  std::vector<std::byte> raw(count * length * size);
  check(cudaMemcpy2DAsync(raw.data(), length * size, first, pitch * size, length * size, count,
                          cudaMemcpyDeviceToHost, queue_.stream),
        "run a kernel");
  check(cudaStreamSynchronize(queue_.stream), "run a kernel");
  return load_elements(raw.data(), program_.type(tensor), count * length);
}

double Trial::seconds(const Job& job, int repeats) const {
  job.enqueue(queue_, frame_);  // the device is then busy while the host queues the others
  record(start_, queue_.stream);
  for (int repeat = 0; repeat < repeats; ++repeat) job.enqueue(queue_, frame_);
  record(end_, queue_.stream);
  check(cudaEventSynchronize(end_.get()), "run a kernel");
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, start_.get(), end_.get()), "time a kernel");
  return milliseconds * 1e-3 / repeats;
}

}  // namespace rectifier::backend::cuda
