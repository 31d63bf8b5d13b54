#include "backend/cuda/kernels/jobs.h"
#include "backend/cuda/kernels/max_windows.h"
#include "backend/cuda/kernels/tail.h"

// Each thread gathers the gradient of its own input pixels from the windows that cover them, so
// nothing is added to memory. A Cell type does that for one patch of `side` x `side` pixels.
namespace rectifier::backend::cuda {
namespace {

template <class T>
struct Maps {
  TailSpec tail;
  Saved kept;
  const T* saved;
  const uint8_t* winners;
  const T* output_gradient;
  const T* other_gradient;
  T* input_gradient;

  template <int N>
  RECTIFIER_INLINE Floats<N> incoming(int64_t offset) const {
    return load<N>(output_gradient + offset) + load_or<N>(other_gradient, offset, 0);
  }
};

/// Any tail. With more than one channel a thread, it must have no LRN.
template <class T, int N>
class AnyCell {
 public:
  using Element = T;
  static constexpr int channels = N;
  static constexpr int side = 1;
  static constexpr int resident = 3;

  RECTIFIER_INLINE AnyCell(const Maps<T>& maps, int channel)
      : maps_(maps), tail_(maps.tail), channel_(channel), activation_(tail_.activation, channel) {}

  RECTIFIER_INLINE void run(const Raster::Place& at, Sums<N>& sums) const {
    const int64_t offset = offset_of(tail_.input, at.image, at.row, at.column);
    Floats<N> gradient;
    if (maps_.kept == Saved::output) {
      gradient = gather(at, channel_, [&](int64_t window, const Floats<N>& share) {
        return activation_.backward_from_output(load<N>(maps_.saved + window), share, sums);
      });
    } else {
      const bool linear = maps_.kept == Saved::nothing;
      const Floats<N> product = linear ? all<N>(1) : load<N>(maps_.saved + offset + channel_);
      gradient = activation_.backward_from_input(product, before_lrn(at, offset), sums);
    }
    if (maps_.input_gradient != nullptr) store(maps_.input_gradient + offset + channel_, gradient);
  }

  RECTIFIER_INLINE void finish(Sums<N>& sums) const {
    if (maps_.kept == Saved::output) activation_.rescale(sums);
  }

 private:
  /// Sums `through(offset, share)` over the windows that cover a pixel.
  template <class Through>
  RECTIFIER_INLINE Floats<N> gather(const Raster::Place& at, int channel,
                                    const Through& through) const {
    const int size = tail_.pool.size;
    const int stride = tail_.pool.stride;
    const auto first = [&](int index) { return index < size ? 0 : (index - size) / stride + 1; };
    const int y = at.row + tail_.pool.pad;
    const int x = at.column + tail_.pool.pad;
    const int last_row = least(y / stride, tail_.output.height - 1);
    const int last_column = least(x / stride, tail_.output.width - 1);
    Floats<N> sum = all<N>(0);
    for (int row = first(y); row <= last_row; ++row) {
      for (int column = first(x); column <= last_column; ++column) {
        const int64_t offset = offset_of(tail_.output, at.image, row, column) + channel;
        const int place = (y - row * stride) * size + x - column * stride;
        sum = sum + through(offset, share({at.image, row, column}, channel, place));
      }
    }
    return sum;
  }

  /// What the pixel at `place` in a window gets of that window's gradient.
  RECTIFIER_INLINE Floats<N> share(const Raster::Place& window, int channel, int place) const {
    const int64_t offset =
        offset_of(tail_.output, window.image, window.row, window.column) + channel;
    Floats<N> gradient = maps_.template incoming<N>(offset);
    tail_.drop(gradient, window, channel);
    if (tail_.averages) {
      const float pixels = tail_.averaged_pixels(window);
      RECTIFIER_UNROLL
      for (int i = 0; i < N; ++i) gradient[i] /= pixels;
    } else if (maps_.winners != nullptr) {
      const auto winners = Packed<uint8_t, N>::read(maps_.winners + offset);
      RECTIFIER_UNROLL
      for (int i = 0; i < N; ++i) gradient[i] = winners[i] == place ? gradient[i] : 0;
    }
    return gradient;
  }

  RECTIFIER_INLINE Floats<N> before_pool(const Raster::Place& at, int channel) const {
    return gather(at, channel, [](int64_t, const Floats<N>& share) { return share; });
  }

  /// With b = base(c): g[c] / b^beta - 2 alpha beta a[c] * sum of g[j] a[j] / base(j)^(beta + 1).
  RECTIFIER_INLINE Floats<N> before_lrn(const Raster::Place& at, int64_t offset) const {
    if constexpr (N == 1) {
      if (tail_.normalises) {
        const PlainLrn<T> lrn{tail_, maps_.saved + offset};
        float own = 0;
        float others = 0;
        lrn.neighbours(channel_, [&](int other) {
          const float gradient = before_pool(at, other)[0];
          const float base = lrn.base(other);
          const float scaled = gradient * power(base, -tail_.lrn.beta - 1);
          others += scaled * lrn.activated(other);
          if (other == channel_) own = scaled * base;
        });
        return {{own - 2 * tail_.lrn.alpha * tail_.lrn.beta * lrn.activated(channel_) * others}};
      }
    }
    return before_pool(at, channel_);
  }

  const Maps<T>& maps_;
  const TailSpec& tail_;
  int channel_;
  Activation<T, N> activation_;
};

/// Bias, a rectifier and max pooling. All arithmetic happens at the size of the pooled map.
template <int Size, int Stride>
class MaxPoolCell {
 public:
  using Element = Bf16;
  static constexpr int channels = wide;
  static constexpr int side = Stride;
  static constexpr int resident = Size > Stride ? 2 : 3;

  RECTIFIER_INLINE MaxPoolCell(const Maps<Bf16>& maps, int channel)
      : maps_(maps), channel_(channel), activation_(maps.tail.activation, channel) {}

  RECTIFIER_INLINE void run(const Raster::Place& cell, Sums<wide>& sums) const {
    using Covering = Windows<Floats<wide>, Packed<uint8_t, wide>, Size, Stride>;
    constexpr int count = Covering::side * Covering::side;
    Covering windows;
    Packed<Bf16, wide> outputs[count] = {};
    Packed<Bf16, wide> gradients[count] = {};
    Covering::find(maps_.tail.output, cell, [&](int window, int64_t offset) {
      offset += channel_;
      gradients[window] = Packed<Bf16, wide>::read(maps_.output_gradient + offset);
      windows.winners[window] = Packed<uint8_t, wide>::read(maps_.winners + offset);
      if (maps_.saved != nullptr) outputs[window] = Packed<Bf16, wide>::read(maps_.saved + offset);
    });
    RECTIFIER_UNROLL
    for (int window = 0; window < count; ++window) {
      Sums<wide> counted_elsewhere;
      windows.gradients[window] =
          activation_.backward_from_output(outputs[window].floats(), gradients[window].floats(),
                                           window == 0 ? sums : counted_elsewhere);
    }
    if (maps_.input_gradient == nullptr) return;
    visit_pixels<Stride>(
        maps_.tail.input, maps_.tail.pool.pad, cell, [&](int y, int x, int64_t offset) {
          store(maps_.input_gradient + offset + channel_, windows.template gather<wide>(y, x));
        });
  }

  RECTIFIER_INLINE void finish(Sums<wide>& sums) const { activation_.rescale(sums); }

 private:
  const Maps<Bf16>& maps_;
  int channel_;
  Activation<Bf16, wide, Curves::rectifiers> activation_;
};

/// AlexNet's tail: bias, a rectifier, LRN of five channels and max pooling 3/2. A thread needs the
/// gradient two channels beyond its own, and for that the products four channels beyond.
template <Curves curves>
class LrnCell {
 public:
  using Element = Bf16;
  static constexpr int channels = wide;
  static constexpr int side = 2;
  static constexpr int resident = 2;

  RECTIFIER_INLINE LrnCell(const Maps<Bf16>& maps, int channel)
      : maps_(maps),
        around_(maps.tail, channel),
        activation_(maps.tail.activation, channel - 2 * reach, around_.begin, around_.end) {}

  RECTIFIER_INLINE void run(const Raster::Place& cell, Sums<wide>& sums) const {
    using Covering = Windows<Gradients, Span<uint8_t, reach>, 3, 2>;
    Covering windows;
    Products products[side][side];
    visit_pixels<side>(
        maps_.tail.input, maps_.tail.pool.pad, cell,
        [&](int y, int x, int64_t offset) { products[y][x] = {maps_.saved + offset, around_}; });
    Covering::find(maps_.tail.output, cell, [&](int window, int64_t offset) {
      windows.gradients[window] = {maps_.output_gradient + offset, around_};
      windows.winners[window] = {maps_.winners + offset, around_};
    });
    visit_pixels<side>(
        maps_.tail.input, maps_.tail.pool.pad, cell, [&](int y, int x, int64_t offset) {
          const auto product = products[y][x].floats();
          const Floats<wide> gradient = activation_.backward_from_input(
              product, before_lrn(product, windows.template gather<Gradients::size>(y, x)), sums);
          if (maps_.input_gradient == nullptr) return;
          store(maps_.input_gradient + offset + around_.channel, gradient);
        });
  }

  RECTIFIER_INLINE void finish(Sums<wide>& /*sums*/) const {}

 private:
  static constexpr int reach = wide_lrn_reach;
  using Gradients = Span<Bf16, reach>;
  using Products = Span<Bf16, 2 * reach>;

  /// The formula is AnyCell::before_lrn's.
  RECTIFIER_INLINE Floats<wide> before_lrn(const Floats<Products::size>& product,
                                           Floats<Gradients::size> gradient) const {
    const model::Lrn& lrn = maps_.tail.lrn;
    const auto activated = activation_.forward(product);
    const auto bases = lrn_bases(lrn, activated);
    Floats<Gradients::size> terms;
    RECTIFIER_UNROLL
    for (int i = 0; i < Gradients::size; ++i) {
      gradient[i] *= power(bases[i], -lrn.beta - 1);
      terms[i] = gradient[i] * activated[i + reach];
    }
    Floats<wide> result = sums_of_five(terms);
    const float factor = -2 * lrn.alpha * lrn.beta;
    RECTIFIER_UNROLL
    for (int i = 0; i < wide; ++i) {
      result[i] =
          gradient[i + reach] * bases[i + reach] + factor * activated[i + 2 * reach] * result[i];
    }
    return result;
  }

  const Maps<Bf16>& maps_;
  Neighbourhood around_;
  Activation<Bf16, Products::size, curves> activation_;
};

/// Bias, activation and dropout, with no window to look for.
class ElementwiseCell {
 public:
  using Element = Bf16;
  static constexpr int channels = wide;
  static constexpr int side = 1;
  static constexpr int resident = 4;

  RECTIFIER_INLINE ElementwiseCell(const Maps<Bf16>& maps, int channel)
      : maps_(maps), channel_(channel), activation_(maps.tail.activation, channel) {}

  RECTIFIER_INLINE void run(const Raster::Place& at, Sums<wide>& sums) const {
    const int64_t offset = offset_of(maps_.tail.input, at.image, at.row, at.column) + channel_;
    Floats<wide> gradient = maps_.incoming<wide>(offset);
    const auto saved = load_or<wide>(maps_.saved, offset, 1);
    maps_.tail.drop(gradient, at, channel_);
    gradient = maps_.kept == Saved::output ? activation_.backward_from_output(saved, gradient, sums)
                                           : activation_.backward_from_input(saved, gradient, sums);
    if (maps_.input_gradient != nullptr) store(maps_.input_gradient + offset, gradient);
  }

  RECTIFIER_INLINE void finish(Sums<wide>& sums) const {
    if (maps_.kept == Saved::output) activation_.rescale(sums);
  }

 private:
  const Maps<Bf16>& maps_;
  int channel_;
  Activation<Bf16, wide> activation_;
};

template <class Cell>
struct TailBackwardKernel {
  static constexpr int resident = Cell::resident;

  Maps<typename Cell::Element> maps;
  Walk walk;
  PartialSums partial;

  RECTIFIER_INLINE void operator()(const Block& block) const {
    walk.sum_channels(block, partial, [&](const Walk::Seat& seat) {
      const Cell cell(maps, seat.channel);
      Sums<Cell::channels> sums;
      walk.visit_cells(block, seat, [&](const Raster::Place& at) { cell.run(at, sums); });
      cell.finish(sums);
      return sums;
    });
  }
};

template <class Cell>
Job job_with(const Target& target, const TailBackward& operation, TailKind kind) {
  using T = typename Cell::Element;
  const Walk walk(Runs(target.program.batch), cells_of(operation.tail, Cell::side), Cell::channels);
  const Grid grid = walk.summing_grid(target.processors * Cell::resident * 2);
  const auto rows = static_cast<int>(grid.x);
  const auto enqueue = [=](const Queue& queue, const Frame& frame) {
    const Maps<T> maps{
        TailSpec(operation.tail, queue, frame), operation.tail.saved,
        frame.at<T>(operation.saved),           frame.at<uint8_t>(operation.winners),
        frame.at<T>(operation.output_gradient), frame.at<T>(operation.other_gradient),
        frame.at<T>(operation.input_gradient)};
    const PartialSums partial{static_cast<float*>(frame.scratch), rows, walk.channels};
    launch(queue, grid, TailBackwardKernel<Cell>{maps, walk, partial});
    finish_sums(queue, partial, operation, frame);
  };
  return {name_of(kind), enqueue, PartialSums::bytes(rows, walk.channels)};
}

}  // namespace

Job job_for(const Target& target, const TailBackward& operation) {
  const ElementType type = target.program.type(operation.output_gradient);
  const TailKind kind = kind_of(operation.tail, type);
  switch (kind) {
    case TailKind::elementwise:
      return job_with<ElementwiseCell>(target, operation, kind);
    case TailKind::max_2_2:
      return job_with<MaxPoolCell<2, 2>>(target, operation, kind);
    case TailKind::max_3_3:
      return job_with<MaxPoolCell<3, 3>>(target, operation, kind);
    case TailKind::max_3_2:
      return job_with<MaxPoolCell<3, 2>>(target, operation, kind);
    case TailKind::lrn_max_3_2:
      return operation.tail.slopes == no_tensor
                 ? job_with<LrnCell<Curves::fixed_slope>>(target, operation, kind)
                 : job_with<LrnCell<Curves::rectifiers>>(target, operation, kind);
    case TailKind::pool:
      return job_with<AnyCell<Bf16, wide>>(target, operation, kind);
    case TailKind::any:
      break;
  }
  return with_element(type,
                      [&]<class T>(T) { return job_with<AnyCell<T, 1>>(target, operation, kind); });
}

}  // namespace rectifier::backend::cuda
