#include "backend/cuda/kernels/group_sums.h"
#include "backend/cuda/kernels/jobs.h"
#include "backend/cuda/kernels/max_windows.h"
#include "backend/cuda/kernels/norm.h"

// With g the gradient of the norm's output and d its centred input, the input's gradient is
//   factor * (g - mean of g - d * mean of (g d) * inverse deviation^2).
// A Source type reads a cell, and then gives `use(offset, g, d)` each of its pixels.
namespace rectifier::backend::cuda {
namespace {

template <class T>
struct Gradients {
  GateSpec gate;
  const T* incoming;  ///< of the tail's output
  // Only for a pool.
  Shape input;
  Shape output;
  int pad;
  const uint8_t* winners;
};

template <class T, int N, Branches branches>
struct Pixels {
  using Element = T;
  static constexpr int channels = N;
  static constexpr int side = 1;
  static constexpr int in_flight = 4;

  struct Loaded {
    Packed<T, N> gradient;
    typename Gate<T, N, branches>::Sides sides;
  };

  const Gradients<T>& maps;
  const Walk& walk;
  int channel;
  Gate<T, N, branches> gate;

  RECTIFIER_INLINE Loaded read(int cell) const {
    const int64_t offset = walk.offset(cell, channel);
    return {Packed<T, N>::read(maps.incoming + offset), {maps.gate.maps, offset}};
  }
  template <class Use>
  RECTIFIER_INLINE void visit(int cell, const Loaded& loaded, const Use& use) const {
    use(walk.offset(cell, channel), gate(loaded.gradient.floats(), loaded.sides),
        gate.centred(loaded.sides));
  }
};

/// Under a max pool. The gradient at the norm's size never reaches memory.
template <int Size, int Stride>
struct PooledPixels {
  using Element = Bf16;
  using Rectifier = Gate<Bf16, wide, Branches::recomputed>;
  using Covering = Windows<Packed<Bf16, wide>, Packed<uint8_t, wide>, Size, Stride>;
  static constexpr int channels = wide;
  static constexpr int side = Stride;
  static constexpr int in_flight = 1;

  struct Loaded {
    Covering windows;
    Rectifier::Sides sides[Stride][Stride];
  };

  const Gradients<Bf16>& maps;
  const Walk& walk;
  int channel;
  Rectifier gate;

  RECTIFIER_INLINE Loaded read(int cell) const {
    const Raster::Place at = walk.raster.place(cell);
    Loaded loaded;
    visit_pixels<Stride>(maps.input, maps.pad, at, [&](int y, int x, int64_t offset) {
      loaded.sides[y][x] = {maps.gate.maps, offset + channel};
    });
    Covering::find(maps.output, at, [&](int window, int64_t offset) {
      loaded.windows.gradients[window] = Packed<Bf16, wide>::read(maps.incoming + offset + channel);
      loaded.windows.winners[window] = Packed<uint8_t, wide>::read(maps.winners + offset + channel);
    });
    return loaded;
  }

  template <class Use>
  RECTIFIER_INLINE void visit(int cell, const Loaded& loaded, const Use& use) const {
    const Raster::Place at = walk.raster.place(cell);
    visit_pixels<Stride>(maps.input, maps.pad, at, [&](int y, int x, int64_t offset) {
      const Rectifier::Sides& sides = loaded.sides[y][x];
      use(offset + channel, gate(loaded.windows.template gather<wide>(y, x), sides),
          gate.centred(sides));
    });
  }
};

/// Calls `use(cell, offset, g, d)` for all of a thread's pixels.
template <Direction direction, class Source, class Use>
RECTIFIER_INLINE void visit_path(const Source& source, const Walk::Path& path, const Use& use) {
  stream<Source::in_flight, direction>(
      path, [&](int cell) { return source.read(cell); },
      [&](int cell, const typename Source::Loaded& loaded) {
        source.visit(cell, loaded, [&](int64_t offset, const auto& gradient, const auto& centred) {
          use(cell, offset, gradient, centred);
        });
      });
}

constexpr int resident_passes = 2;

template <class Source>
struct SummingPass {
  using T = typename Source::Element;
  static constexpr int n = Source::channels;
  static constexpr int resident = resident_passes;

  Gradients<T> maps;
  Walk walk;
  PartialSums partial;
  T* gated;  ///< gets g, unless null

  RECTIFIER_INLINE void operator()(const Block& block) const {
    walk.sum_channels(block, partial, [&](const Walk::Seat& seat) {
      const Source source{maps, walk, seat.channel, {maps.gate, block.z, seat.channel}};
      Sums<n> sums;
      visit_path<Direction::backwards>(
          source, walk.path(block, seat, walk.runs.images),
          [&](int /*cell*/, int64_t offset, const Floats<n>& gradient, const Floats<n>& centred) {
            sums.add(gradient, centred);
            if (gated != nullptr) store(gated + offset, gradient);
          });
      return sums;
    });
  }
};

struct FinishSums {
  Runs runs;
  int64_t pixels;
  NormSpec norm;
  const Step* step;
  float* means;  ///< [group][the two terms of the formula above][channel]; null without groups
  float* bias_gradient;
  float* scale_gradient;

  RECTIFIER_INLINE Floats<2> group(int index, int channel, const Floats<2>& sums) const {
    const float inverse = norm.inverse_deviation<1>(index, channel)[0];
    if (means != nullptr) {
      const auto count = static_cast<float>(runs.present(index, *step) * pixels);
      means[norm.row(index, 0) + channel] = count > 0 ? sums[0] / count : 0;
      means[norm.row(index, 1) + channel] = count > 0 ? sums[1] * inverse * inverse / count : 0;
    }
    return {{sums[0], sums[1] * inverse}};
  }

  RECTIFIER_INLINE void channel(int index, const Floats<2>& total) const {
    if (bias_gradient != nullptr) bias_gradient[index] = total[0];
    if (scale_gradient != nullptr) scale_gradient[index] = total[1];
  }
};

template <class Source>
struct ApplyingPass {
  using T = typename Source::Element;
  static constexpr int n = Source::channels;
  static constexpr int resident = resident_passes;

  Gradients<T> maps;
  Walk walk;
  const Step* step;
  const float* means;
  T* input_gradient;

  RECTIFIER_INLINE void operator()(const Block& block) const {
    walk.each_seat(block, [&](const Walk::Seat& seat) {
      const Source source{maps, walk, seat.channel, {maps.gate, block.z, seat.channel}};
      const Floats<n>& factor = source.gate.normaliser.factor;
      const Floats<n> level = load_or<n>(means, maps.gate.norm.row(block.z, 0) + seat.channel, 0);
      const Floats<n> tilt = load_or<n>(means, maps.gate.norm.row(block.z, 1) + seat.channel, 0);
      const int present = walk.cells_of(step->images);
      visit_path<Direction::forwards>(
          source, walk.path(block, seat, walk.runs.images),
          [&](int cell, int64_t offset, Floats<n> gradient, const Floats<n>& centred) {
            RECTIFIER_UNROLL
            for (int i = 0; i < n; ++i) {
              gradient[i] = factor[i] * (gradient[i] - level[i] - centred[i] * tilt[i]);
            }
            (cell < present ? pack<T>(gradient) : Packed<T, n>{}).write(input_gradient + offset);
          });
    });
  }
};

template <class Source>
Walk walk_for(const Target& target, const NormGradient& gradient) {
  const Norm& norm = gradient.norm.norm;
  const Shape cells = gradient.tail ? cells_of(gradient.tail->tail, Source::side) : norm.shape;
  return {Runs(target.program.batch, norm.group), cells, Source::channels, Walk::lanes_with_sums};
}

template <class T>
Gradients<T> gradients_at(const NormGradient& gradient, const Frame& frame) {
  if (!gradient.tail) return {gradient.gate(frame), frame.at<T>(gradient.norm.output_gradient)};
  const Tail& tail = gradient.tail->tail;
  return {gradient.gate(frame),
          frame.at<T>(gradient.tail->output_gradient),
          tail.input,
          tail.output,
          tail.pool ? tail.pool->pad : 0,
          frame.at<uint8_t>(gradient.tail->winners)};
}

TensorId bias_gradient_of(const NormGradient& gradient) {
  return gradient.tail ? gradient.tail->bias_gradient : no_tensor;
}

bool needs_sums(const NormGradient& gradient) {
  return gradient.norm.norm.group > 0 || gradient.norm.scale_gradient != no_tensor ||
         bias_gradient_of(gradient) != no_tensor;
}

/// All that follows the first pass. With `stored`, that has left g in memory.
template <class Source>
Job second_half(const Target& target, const NormGradient& gradient, int rows, bool stored) {
  using T = typename Source::Element;
  const NormBackward& operation = gradient.norm;
  const Walk walk = walk_for<Source>(target, gradient);
  const Grid grid = walk.grid(target.processors * resident_passes);
  const int groups = walk.runs.count();
  const size_t table_bytes =
      round_up<size_t>(PartialSums::bytes(rows * groups, walk.channels), 256);
  const auto enqueue = [=](const Queue& queue, const Frame& frame) {
    Gradients<T> maps = gradients_at<T>(gradient, frame);
    const PartialSums partial{static_cast<float*>(frame.scratch), rows * groups, walk.channels};
    float* means = operation.norm.group > 0 ? partial.table + table_bytes / sizeof(float) : nullptr;
    const FinishSums finish{walk.runs,
                            operation.norm.shape.pixels(),
                            maps.gate.norm,
                            queue.step,
                            means,
                            frame.at<float>(bias_gradient_of(gradient)),
                            frame.at<float>(operation.scale_gradient)};
    if (needs_sums(gradient)) GroupSums<FinishSums>{partial, groups, finish}.enqueue(queue);
    T* result = frame.at<T>(operation.input_gradient);
    if (result == nullptr) return;
    if (stored) {
      maps.incoming = static_cast<T*>(gradient.gated(frame));
      maps.gate.slope = 1;
    }
    launch(queue, grid, ApplyingPass<Source>{maps, walk, queue.step, means, result});
  };
  return {.enqueue = enqueue,
          .scratch_bytes = table_bytes + sizeof(float) * 2 * groups * walk.channels};
}

template <class First, class Second = First>
Job job_with(const Target& target, const NormGradient& gradient, const char* name) {
  using T = typename First::Element;
  const Walk walk = walk_for<First>(target, gradient);
  const Grid grid = walk.summing_grid(target.processors * resident_passes);
  const auto rows = static_cast<int>(grid.x);
  const bool stores = gradient.branches == Branches::saved;
  const Job rest = second_half<Second>(target, gradient, rows, stores);
  const auto enqueue = [=](const Queue& queue, const Frame& frame) {
    if (stores || needs_sums(gradient)) {
      const PartialSums partial{static_cast<float*>(frame.scratch), rows * grid.z, walk.channels};
      T* gated = stores ? static_cast<T*>(gradient.gated(frame)) : nullptr;
      launch(queue, grid,
             SummingPass<First>{gradients_at<T>(gradient, frame), walk, partial, gated});
    }
    rest.enqueue(queue, frame);
  };
  return {name, enqueue, rest.scratch_bytes, gradient.operation_count()};
}

}  // namespace

Job gradient_from_sums(const Target& target, const NormGradient& gradient, int rows) {
  return second_half<Pixels<Bf16, wide, Branches::recomputed>>(target, gradient, rows, true);
}

Job job_for(const Target& target, const NormGradient& gradient) {
  if (gradient.tail && gradient.tail->tail.pool) {
    return gradient.tail->tail.pool->size == 2
               ? job_with<PooledPixels<2, 2>>(target, gradient, "norm gradient, max 2/2")
               : job_with<PooledPixels<3, 2>>(target, gradient, "norm gradient, max 3/2");
  }
  const ElementType type = target.program.type(gradient.norm.output_gradient);
  return with_vector(type, gradient.norm.norm.shape.channels, [&]<class T, int N>() {
    using Plain = Pixels<T, N, Branches::recomputed>;
    if (gradient.branches == Branches::recomputed) {
      return job_with<Plain>(target, gradient, "norm gradient");
    }
    return job_with<Pixels<T, N, Branches::saved>, Plain>(target, gradient,
                                                          "norm gradient, saved output");
  });
}

}  // namespace rectifier::backend::cuda
