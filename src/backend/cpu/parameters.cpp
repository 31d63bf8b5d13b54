// The operations on whole parameter tensors.
#include <algorithm>
#include <numeric>
#include <vector>

#include "backend/arithmetic.h"
#include "backend/cpu/kernels.h"

namespace rectifier::backend::cpu {
namespace {

constexpr int64_t piece_size = 1 << 16;

/// Part of a tensor, for a kernel that takes many tensors at once.
template <class Subject>
struct Piece {
  Subject subject;
  int64_t begin;
  int64_t count;
};

template <class Subject>
void add_pieces(std::vector<Piece<Subject>>& pieces, Subject subject, int64_t count) {
  for (int64_t begin = 0; begin < count; begin += piece_size) {
    pieces.push_back({subject, begin, std::min(piece_size, count - begin)});
  }
}

/// Runs `body(frame, batch, begin, end)` over the pieces of a tensor.
template <class Body>
class Piecewise final : public Kernel {
 public:
  Piecewise(const Machine& machine, int64_t count, Body body)
      : machine_(machine), count_(count), body_(body) {}

  std::string name() const override { return "loop"; }

  void run(const Frame& frame, const Batch& batch) override {
    machine_.pool.parallel_for(divide_up(count_, piece_size), [&](int64_t piece, int /*worker*/) {
      body_(frame, batch, piece * piece_size, std::min(count_, (piece + 1) * piece_size));
    });
  }

 private:
  const Machine& machine_;
  int64_t count_;
  Body body_;
};

template <class Body>
KernelPointer piecewise(const Machine& machine, int64_t count, Body body) {
  return std::make_unique<Piecewise<Body>>(machine, count, body);
}

class Updates final : public Kernel {
 public:
  Updates(const Machine& machine, const Program& program, std::span<const Operation> operations)
      : machine_(machine) {
    for (const Operation& operation : operations) {
      const auto* op = std::get_if<Update>(&operation);
      if (op == nullptr) break;
      add_pieces(pieces_, op, program.tensors[op->weights].elements);
      ++operation_count_;
    }
  }

  std::string name() const override { return "fused pass"; }
  size_t operation_count() const override { return operation_count_; }

  void run(const Frame& frame, const Batch& batch) override {
    machine_.pool.parallel_for(std::ssize(pieces_), [&](int64_t index, int /*worker*/) {
      const auto& [op, begin, count] = pieces_[index];
      const Step step = step_of(*op, frame, batch);
      const float* gradient = frame.at<const float>(op->gradient) + begin;
      float* weights = frame.at<float>(op->weights) + begin;
      if (op->velocity == no_tensor) {
        machine_.pointwise.follow(gradient, weights, count, step.momentum);
        return;
      }
      float* velocity = frame.at<float>(op->velocity) + begin;
      if (op->rule == Rule::adamw) {
        machine_.pointwise.adamw(gradient, velocity, frame.at<float>(op->squares) + begin, weights,
                                 count, step);
      } else {
        machine_.pointwise.update(gradient, velocity, weights, count, step);
      }
    });
  }

 private:
  const Machine& machine_;
  std::vector<Piece<const Update*>> pieces_;
  size_t operation_count_ = 0;
};

class ClipKernel final : public Kernel {
 public:
  ClipKernel(const Machine& machine, const Program& program, const Clip& op)
      : machine_(machine), op_(op) {
    for (const TensorId gradient : op.gradients) {
      add_pieces(pieces_, gradient, program.tensors[gradient].elements);
    }
    squares_.resize(pieces_.size());
  }

  std::string name() const override { return "loop"; }

  void run(const Frame& frame, const Batch& /*batch*/) override {
    machine_.pool.parallel_for(std::ssize(pieces_), [&](int64_t index, int /*worker*/) {
      const auto& [gradient, begin, count] = pieces_[index];
      const float* values = frame.at<const float>(gradient) + begin;
      // In double, so that a huge gradient is clipped rather than overflowing.
      squares_[index] = std::transform_reduce(values, values + count, 0.0, std::plus(),
                                              [](double x) { return x * x; });
    });
    const double squares = std::accumulate(squares_.begin(), squares_.end(), 0.0);
    *frame.at<float>(op_.factor) = static_cast<float>(clip_factor(op_.limit, squares));
  }

 private:
  const Machine& machine_;
  const Clip& op_;
  std::vector<Piece<TensorId>> pieces_;
  std::vector<double> squares_;
};

}  // namespace

Step step_of(const Update& op, const Frame& frame, const Batch& batch) {
  Step step{.momentum = op.rule == Rule::average ? averaging_momentum(op.momentum, batch.step)
                                                 : op.momentum,
            .decay = op.decay,
            .rate = batch.rate * op.rate_factor,
            .nesterov = op.rule == Rule::nesterov,
            .clip = op.clip_factor == no_tensor ? 1 : *frame.at<const float>(op.clip_factor),
            .square_momentum = op.square_momentum,
            .epsilon = op.epsilon};
  if (op.rule == Rule::adamw) {
    step.correction = adam_correction(op.momentum, batch.step);
    step.square_correction = adam_correction(op.square_momentum, batch.step);
  }
  return step;
}

KernelPointer make_kernel(const Machine& machine, const Program& program, const Clip& op) {
  return std::make_unique<ClipKernel>(machine, program, op);
}

KernelPointer make_kernel(const Machine& machine, const Program& program, const Gather& op) {
  return piecewise(machine, program.tensors[op.output].elements,
                   [&op](const Frame& frame, const Batch& /*batch*/, int64_t begin, int64_t end) {
                     const auto* source = frame.at<const float>(op.source);
                     const auto* table = frame.at<const int32_t>(op.table);
                     auto* output = frame.at<float>(op.output);
                     for (int64_t i = begin; i < end; ++i)
                       output[i] = table[i] < 0 ? 0 : source[table[i]];
                   });
}

KernelPointer make_kernel(const Machine& machine, const Program& program, const Accumulate& op) {
  return piecewise(machine, program.tensors[op.sum].elements,
                   [&op](const Frame& frame, const Batch& batch, int64_t begin, int64_t end) {
                     const auto* gradient = frame.at<const float>(op.gradient);
                     auto* sum = frame.at<float>(op.sum);
                     if (batch.first) std::fill(sum + begin, sum + end, 0.0F);
                     for (int64_t i = begin; i < end; ++i) sum[i] += gradient[i];
                   });
}

KernelPointer make_updates(const Machine& machine, const Program& program,
                           std::span<const Operation> operations) {
  return std::make_unique<Updates>(machine, program, operations);
}

}  // namespace rectifier::backend::cpu
