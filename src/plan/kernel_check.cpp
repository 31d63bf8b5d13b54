#include "plan/kernel_check.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <set>

#include "backend/reference/reference.h"
#include "plan/plan.h"

namespace rectifier::plan {
namespace {

using backend::TensorId;
using Numbers = std::vector<double>;

constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// Mixed precision rounds two operands and the result to 8 bits. In fp32, sums of some thousand
/// terms and Winograd's transforms cost about 8 of the 24.
double tolerance(backend::Precision precision, const backend::Tensor& tensor) {
  const double unit = precision == backend::Precision::mixed ? 3 * 0x1p-8 : 0x1p-15;
  // A few long sums may cancel by chance, with no larger element to be measured against.
  return !tensor.batched && tensor.elements < 8 ? 8 * unit : unit;
}

/// One kernel's tensors on the host. What the reference writes is kept as f64.
class Mirror {
 public:
  Mirror(const backend::Program& program, const backend::Batch& batch)
      : program_(program), batch_(batch), addresses_(program.tensors.size()) {}

  void set(TensorId tensor, const Numbers& values, ElementType type) {
    program_.tensors[tensor].type = type;
    memory_[tensor].resize(values.size());
    addresses_[tensor] = memory_[tensor].data();
    store_elements(values, type, addresses_[tensor]);
  }

  Numbers get(TensorId tensor) const {
    return load_elements(addresses_[tensor], program_.type(tensor), count(tensor));
  }

  void run(const backend::Operation& operation) {
    for (const TensorId tensor : writes(operation)) {
      set(tensor, memory_.contains(tensor) ? get(tensor) : Numbers(count(tensor)),
          ElementType::f64);
    }
    backend::reference::execute(program_, operation, {addresses_}, batch_);
  }

  /// What enters the tail's pool.
  Numbers unpooled(backend::TailForward op) {
    op.tail.pool.reset();
    op.tail.output = op.tail.input;
    op.winners = backend::no_tensor;
    op.output = static_cast<TensorId>(addresses_.size());
    program_.tensors.push_back(program_.tensors[op.input]);
    addresses_.push_back(nullptr);
    run(op);
    return get(op.output);
  }

 private:
  int64_t count(TensorId tensor) const { return program_.elements(tensor, batch_.size()); }

  backend::Program program_;
  const backend::Batch& batch_;
  std::map<TensorId, Numbers> memory_;
  std::vector<void*> addresses_;
};

/// The values that `winners` point at. Near ties may rightly go either way, so it is these that are
/// compared with the maxima.
Numbers follow_winners(const backend::Tail& tail, const Numbers& unpooled, Numbers winners) {
  const Shape& in = tail.input;
  const Shape& out = tail.output;
  const int size = tail.pool->size;
  for (int64_t i = 0; i < std::ssize(winners); ++i) {
    const auto place = static_cast<int>(winners[i]);
    const int64_t pixel = i % out.elements() / out.channels;
    const int64_t y = pixel / out.width * tail.pool->stride + place / size - tail.pool->pad;
    const int64_t x = pixel % out.width * tail.pool->stride + place % size - tail.pool->pad;
    const int64_t image = i / out.elements() * in.elements();
    winners[i] = place < size * size && y >= 0 && x >= 0 && y < in.height && x < in.width
                     ? unpooled[image + (y * in.width + x) * in.channels + i % out.channels]
                     : not_a_number;
  }
  return winners;
}

}  // namespace

double relative_distance(const Numbers& actual, const Numbers& expected) {
  double error_squares = 0;
  double squares = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    if (std::isinf(expected[i]) && actual[i] == expected[i]) continue;
    error_squares += (actual[i] - expected[i]) * (actual[i] - expected[i]);
    squares += expected[i] * expected[i];
  }
  return error_squares == 0 ? 0 : std::sqrt(error_squares / squares);
}

double relative_error(const Numbers& actual, const Numbers& expected) {
  const double distance = relative_distance(actual, expected);
  if (distance == 0 || std::isnan(distance)) return distance;
  double worst = 0;
  double largest = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    if (std::isinf(expected[i])) continue;  // the distance has judged it
    worst = std::max(worst, std::abs(actual[i] - expected[i]));
    largest = std::max(largest, std::abs(expected[i]));
  }
  return std::max(distance, worst / largest);
}

std::vector<Comparison> check_launch(backend::Backend& backend, const backend::Program& program,
                                     std::span<const backend::Operation> operations,
                                     const backend::Launch& launch, const backend::Batch& batch) {
  const backend::Frame& frame = launch.frame;
  const auto bytes_of = [&](TensorId tensor) {
    return program.elements(tensor, batch.size()) * size_of(program.type(tensor));
  };
  const auto fetch = [&](TensorId tensor) {
    Numbers raw(program.elements(tensor, batch.size()));
    backend.download(raw.data(), frame.at(tensor), bytes_of(tensor));
    return load_elements(raw.data(), program.type(tensor), std::ssize(raw));
  };

  Mirror mirror(program, batch);
  std::set<TensorId> written;
  std::set<void*> inputs;
  for (const backend::Operation& operation : operations) {
    for (const TensorId tensor : reads(operation)) {
      if (written.contains(tensor)) continue;
      inputs.insert(frame.at(tensor));
      mirror.set(tensor, fetch(tensor), program.type(tensor));
    }
    for (const TensorId tensor : writes(operation)) written.insert(tensor);
  }
  for (const backend::Operation& operation : operations) mirror.run(operation);

  std::erase_if(written, [&](TensorId tensor) { return frame.at(tensor) == nullptr; });
  for (const TensorId tensor : written) {
    const std::vector<uint8_t> poison(bytes_of(tensor), 0xFF);  // NaN, or no valid index
    if (!inputs.contains(frame.at(tensor))) {
      backend.upload(frame.at(tensor), poison.data(), poison.size());
    }
  }
  if (backend.shares_host_memory()) {
    std::fill_n(static_cast<uint8_t*>(frame.scratch), launch.kernel->scratch_bytes(), 0xFF);
  }
  backend.link(program, {launch})->run(batch);
  backend.synchronize();

  std::vector<Comparison> comparisons;
  for (const TensorId tensor : written) {
    Numbers actual = fetch(tensor);
    Numbers expected = mirror.get(tensor);
    for (const backend::Operation& operation : operations) {
      const auto* moments = std::get_if<backend::Moments>(&operation);
      if (moments != nullptr && moments->norm.moments == tensor) {
        // A short batch need not write the last groups.
        expected.resize(size_t{2} * moments->norm.groups(batch.size()) *
                        moments->norm.shape.channels);
      }
      const auto* op = std::get_if<backend::TailForward>(&operation);
      if (op == nullptr || op->winners != tensor) continue;
      actual = follow_winners(op->tail, mirror.unpooled(*op), actual);
      expected = mirror.get(op->output);
    }
    comparisons.push_back({describe_all(operations), launch.kernel->name(),
                           program.tensors[tensor].name, relative_error(actual, expected),
                           program.type(tensor) == ElementType::i32
                               ? 0
                               : tolerance(backend.precision(), program.tensors[tensor])});
  }
  return comparisons;
}

}  // namespace rectifier::plan
