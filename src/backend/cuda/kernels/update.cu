#include <vector>

#include "backend/arithmetic.h"
#include "backend/cuda/kernels/jobs.h"
#include "backend/cuda/kernels/reduce.h"
#include "backend/cuda/kernels/update_rule.h"

// What happens to the gradients: sums over micro-batches, clipping and updates. A network has
// hundreds of small tensors, so each launch takes many.
namespace rectifier::backend::cuda {
namespace {

constexpr int per_thread = 4;
constexpr int64_t per_block = int64_t{per_thread} * block_threads;

/// The elements of a tensor that one block takes.
struct Slice {
  int64_t first;
  int64_t elements;  ///< of the whole tensor

  /// Calls `work.at<N>(index, extra...)` for a thread's elements, as one vector if it can.
  template <class Work, class... Extra>
  RECTIFIER_INLINE void visit(int thread, const Work& work, Extra&... extra) const {
    const int64_t own = first + thread * per_thread;
    if (own + per_thread <= elements) return work.template at<per_thread>(own, extra...);
    for (int64_t index = own; index < elements; ++index) work.template at<1>(index, extra...);
  }
};

/// Calls `work(block, slice)` for each tensor's Work. Each takes a whole number of blocks.
template <class Work>
struct ManyTensors {
  struct Part {
    Work work;
    int64_t elements;
    int64_t first_block;
  };
  static constexpr int most = 4000 / sizeof(Part);  // keeps the arguments within 4 KB

  int count = 0;
  Part parts[most] = {};

  RECTIFIER_INLINE void operator()(const Block& block) const {
    int found = 0;
    while (found + 1 < count && parts[found + 1].first_block <= block.x) ++found;
    const Part& part = parts[found];
    part.work(block, Slice{(block.x - part.first_block) * per_block, part.elements});
  }
};

/// Runs `make(index)` on each of the tensors that have these sizes.
template <class Make>
void launch_many(const Queue& queue, std::span<const int64_t> sizes, size_t shared_bytes,
                 const Make& make) {
  using Body = ManyTensors<decltype(make(0))>;
  for (size_t index = 0; index < sizes.size();) {
    Body body;
    int64_t blocks = 0;
    for (; body.count < Body::most && index < sizes.size(); ++index) {
      body.parts[body.count++] = {make(index), sizes[index], blocks};
      blocks += divide_up(sizes[index], per_block);
    }
    launch(queue, {blocks, 1, shared_bytes}, body);
  }
}

/// The operations of one kind at the start of a list, and the sizes of their gradients.
template <class Kind>
struct Leading {
  std::vector<Kind> operations;
  std::vector<int64_t> sizes;

  Leading(const Program& program, std::span<const Operation> list) {
    while (const auto* next = operation_at<Kind>(list, operations.size())) {
      operations.push_back(*next);
      sizes.push_back(program.elements(next->gradient, 1));
    }
  }
};

struct Accumulation {
  const Step* step;
  const float* gradient;
  float* sum;

  RECTIFIER_INLINE void operator()(const Block& block, const Slice& slice) const {
    block.each([&](int thread) { slice.visit(thread, *this); });
  }

  template <int N>
  RECTIFIER_INLINE void at(int64_t index) const {
    const Floats<N> part = load<N>(gradient + index);
    store(sum + index, step->first ? part : load<N>(sum + index) + part);
  }
};

/// In f64, since the gradients that need clipping may have squares beyond f32.
struct Squares {
  const float* gradient;
  double* by_block;

  RECTIFIER_INLINE void operator()(const Block& block, const Slice& slice) const {
    const double sum = reduce_sum(block, [&](int thread) {
      double squares = 0;
      slice.visit(thread, *this, squares);
      return squares;
    });
    block.share(1, [&](int) { by_block[slice.first / per_block] = sum; });
  }

  template <int N>
  RECTIFIER_INLINE void at(int64_t index, double& squares) const {
    const Floats<N> values = load<N>(gradient + index);
    for (int i = 0; i < N; ++i) squares += double{values[i]} * values[i];
  }
};

struct ClipFactor {
  const double* squares;
  int64_t count;
  float limit;
  float* factor;

  RECTIFIER_INLINE void operator()(const Block& block) const {
    const double total = reduce_sum(block, [&](int thread) {
      double sum = 0;
      RECTIFIER_UNROLL_8
      for (int64_t index = thread; index < count; index += block_threads) sum += squares[index];
      return sum;
    });
    block.share(1, [&](int) { *factor = static_cast<float>(clip_factor(limit, total)); });
  }
};

struct AnyUpdate {
  /// AdamW's corrections, of the velocity and of the squares.
  using Corrections = Floats<2>;

  UpdateRule basic;
  float square_momentum;
  float epsilon;
  const Step* step;
  const float* gradient;
  const float* clip_factor;
  float* squares;

  RECTIFIER_INLINE void operator()(const Block& block, const Slice& slice) const {
    auto& corrections = *static_cast<Corrections*>(block.shared);
    if (basic.rule == Rule::adamw) {
      block.share(2, [&](int i) {
        corrections[i] = adam_correction(i == 0 ? basic.momentum : square_momentum, step->number);
      });
    }
    block.each([&](int thread) { slice.visit(thread, *this, corrections); });
  }

  template <int N>
  RECTIFIER_INLINE void at(int64_t index, const Corrections& corrections) const {
    Floats<N> clipped = load<N>(gradient + index);
    const float factor = load_or<1>(clip_factor, 0, 1)[0];
    RECTIFIER_UNROLL
    for (int i = 0; i < N; ++i) clipped[i] *= factor;
    if (UpdateRule::covers(basic.rule)) {
      basic.apply(index, basic.read<N>(index), clipped, step->rate);
    } else if (basic.rule == Rule::adamw) {
      adamw(index, clipped, corrections);
    } else {
      const float kept = basic.rule == Rule::average
                             ? averaging_momentum(basic.momentum, step->number)
                             : basic.momentum;
      basic.write_weights(index, blend(kept, load<N>(basic.weights + index), clipped));
    }
  }

  template <int N>
  RECTIFIER_INLINE static Floats<N> blend(float kept, Floats<N> old, const Floats<N>& fresh) {
    RECTIFIER_UNROLL
    for (int i = 0; i < N; ++i) old[i] = kept * old[i] + (1 - kept) * fresh[i];
    return old;
  }

  template <int N>
  RECTIFIER_INLINE void adamw(int64_t index, Floats<N> values,
                              const Corrections& corrections) const {
    auto [velocity, weights] = basic.read<N>(index);
    velocity = blend(basic.momentum, velocity, values);
    RECTIFIER_UNROLL
    for (int i = 0; i < N; ++i) values[i] *= values[i];
    values = blend(square_momentum, load<N>(squares + index), values);
    const float rate = step->rate * basic.rate_factor;
    RECTIFIER_UNROLL
    for (int i = 0; i < N; ++i) {
      const float size = sqrtf(values[i] * corrections[1]) + epsilon;
      weights[i] -= rate * (basic.decay * weights[i] + velocity[i] * corrections[0] / size);
    }
    store(basic.velocity + index, velocity);
    store(squares + index, values);
    basic.write_weights(index, weights);
  }
};

}  // namespace

Job accumulate_job(const Target& target, std::span<const Operation> operations) {
  const Leading<Accumulate> taken(target.program, operations);
  const auto enqueue = [=](const Queue& queue, const Frame& frame) {
    launch_many(queue, taken.sizes, 0, [&](size_t index) {
      const auto [gradient, sum] = taken.operations[index];
      return Accumulation{queue.step, frame.at<float>(gradient), frame.at<float>(sum)};
    });
  };
  return {.name = "accumulate", .enqueue = enqueue, .operation_count = taken.sizes.size()};
}

Job job_for(const Target& target, const Clip& operation) {
  std::vector<int64_t> sizes;
  std::vector<int64_t> first_blocks{0};
  for (const TensorId gradient : operation.gradients) {
    sizes.push_back(target.program.elements(gradient, 1));
    first_blocks.push_back(first_blocks.back() + divide_up(sizes.back(), per_block));
  }
  const auto enqueue = [=](const Queue& queue, const Frame& frame) {
    auto* squares = static_cast<double*>(frame.scratch);
    launch_many(queue, sizes, reduce_bytes<double>, [&](size_t index) {
      return Squares{frame.at<float>(operation.gradients[index]), squares + first_blocks[index]};
    });
    launch(queue, {1, 1, reduce_bytes<double>},
           ClipFactor{squares, first_blocks.back(), operation.limit,
                      frame.at<float>(operation.factor)});
  };
  return {"clip", enqueue, sizeof(double) * first_blocks.back()};
}

Job update_job(const Target& target, std::span<const Operation> operations) {
  const Leading<Update> taken(target.program, operations);
  const auto enqueue = [=](const Queue& queue, const Frame& frame) {
    launch_many(queue, taken.sizes, sizeof(AnyUpdate::Corrections), [&](size_t index) {
      const Update& update = taken.operations[index];
      return AnyUpdate{{update, frame},
                       update.square_momentum,
                       update.epsilon,
                       queue.step,
                       frame.at<float>(update.gradient),
                       frame.at<float>(update.clip_factor),
                       frame.at<float>(update.squares)};
    });
  };
  return {.name = "update",
          .enqueue = enqueue,
          .operation_count = taken.sizes.size(),
          .overlaps = taken.sizes.size() < operations.size()};
}

}  // namespace rectifier::backend::cuda
