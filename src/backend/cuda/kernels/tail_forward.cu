#include "backend/cuda/kernels/jobs.h"
#include "backend/cuda/kernels/norm.h"
#include "backend/cuda/kernels/tail.h"

namespace rectifier::backend::cuda {
namespace {

/// The largest values so far, and their places in the window.
template <int N>
struct Maxima {
  Floats<N> values = all<N>(-INFINITY);
  int places[N] = {};

  Maxima() = default;
  RECTIFIER_INLINE Maxima(const Floats<N>& first, int place) : values(first) {
    RECTIFIER_UNROLL
    for (int i = 0; i < N; ++i) places[i] = place;
  }

  RECTIFIER_INLINE void offer(int i, float value, int place) {
    if (value > values[i]) places[i] = place;
    values[i] = larger(values[i], value);
  }

  RECTIFIER_INLINE void offer(const Floats<N>& pixel, int place) {
    RECTIFIER_UNROLL
    for (int i = 0; i < N; ++i) offer(i, pixel[i], place);
  }

  /// Offers the maxima of one row, whose first place in the window is `first`.
  RECTIFIER_INLINE void offer(const Maxima& row, int first) {
    RECTIFIER_UNROLL
    for (int i = 0; i < N; ++i) offer(i, row.values[i], row.places[i] + first);
  }

  RECTIFIER_INLINE void write_places(uint8_t* to) const {
    Packed<uint8_t, N> packed{};
    RECTIFIER_UNROLL
    for (int i = 0; i < N; ++i) packed.words[i / 4] |= places[i] << (i % 4 * 8);
    packed.write(to);
  }
};

/// What a Stages type is made from.
struct StagesSpec {
  const TailSpec& tail;
  const NormSpec& norm;
  int group;
  int channel;
};

// A Stages type computes what comes before pooling, for one thread's channels of any pixel. It
// reads first and computes later, so that a thread can have a whole row of loads in flight.

template <class T, int N, Curves curves>
struct Activated {
  using Element = T;
  static constexpr int channels = N;
  int channel;
  Activation<T, N, curves> activation;

  RECTIFIER_INLINE explicit Activated(const StagesSpec& spec)
      : channel(spec.channel), activation(spec.tail.activation, channel) {}
  RECTIFIER_INLINE Packed<T, N> read(const T* pixel) const {
    return Packed<T, N>::read(pixel + channel);
  }
  RECTIFIER_INLINE Floats<N> compute(const Packed<T, N>& product) const {
    return activation.forward(product.floats());
  }
};

/// A batch norm before the tail's stages.
struct BatchNormalised {
  using Element = Bf16;
  static constexpr int channels = wide;
  int channel;
  Normaliser<wide> normaliser;
  Activation<Bf16, wide, Curves::fixed_slope> activation;

  RECTIFIER_INLINE explicit BatchNormalised(const StagesSpec& spec)
      : channel(spec.channel),
        normaliser(spec.norm, spec.group, channel),
        activation(spec.tail.activation.unbiased(), channel) {}
  RECTIFIER_INLINE Packed<Bf16, wide> read(const Bf16* pixel) const {
    return Packed<Bf16, wide>::read(pixel + channel);
  }
  RECTIFIER_INLINE Floats<wide> compute(const Packed<Bf16, wide>& product) const {
    return activation.forward(normaliser(product.floats()));
  }
};

template <Curves curves>
struct WideLrn {
  using Element = Bf16;
  using Products = Span<Bf16, wide_lrn_reach>;
  static constexpr int channels = wide;
  const TailSpec& tail;
  Neighbourhood around;
  Activation<Bf16, Products::size, curves> activation;

  RECTIFIER_INLINE explicit WideLrn(const StagesSpec& spec)
      : tail(spec.tail),
        around(tail, spec.channel),
        activation(tail.activation, spec.channel - wide_lrn_reach, around.begin, around.end) {}

  RECTIFIER_INLINE Products read(const Bf16* pixel) const { return {pixel, around}; }

  RECTIFIER_INLINE Floats<wide> compute(const Products& products) const {
    const auto activated = activation.forward(products.floats());
    Floats<wide> values = lrn_bases(tail.lrn, activated);
    RECTIFIER_UNROLL
    for (int i = 0; i < wide; ++i) {
      values[i] = activated[i + wide_lrn_reach] * power(values[i], -tail.lrn.beta);
    }
    return values;
  }
};

template <class T>
struct AnyStages {
  using Element = T;
  static constexpr int channels = 1;
  const TailSpec& tail;
  int channel;

  RECTIFIER_INLINE explicit AnyStages(const StagesSpec& spec)
      : tail(spec.tail), channel(spec.channel) {}
  RECTIFIER_INLINE const T* read(const T* pixel) const { return pixel; }
  RECTIFIER_INLINE Floats<1> compute(const T* pixel) const {
    const PlainLrn<T> lrn{tail, pixel};
    const float value = lrn.activated(channel);
    return {{tail.normalises ? value * power(lrn.base(channel), -tail.lrn.beta) : value}};
  }
};

/// Size and Stride are those of a max pool, or 0 for any pool or none.
template <class Stages, int Size, int Stride>
struct TailForwardKernel {
  using T = typename Stages::Element;
  static constexpr int n = Stages::channels;
  static constexpr bool normalises = std::is_same_v<Stages, BatchNormalised>;
  static constexpr int resident = Size == 3 || normalises ? 2 : 3;
  /// A cell is a column of outputs. Where windows overlap, it computes their shared rows once.
  static constexpr int cell_height = Size > Stride ? 3 : 1;

  TailSpec tail;
  NormSpec norm;
  Walk walk;
  const T* input;
  T* output;
  uint8_t* winners;

  RECTIFIER_INLINE void operator()(const Block& block) const {
    walk.each_seat(block, [&](const Walk::Seat& seat) {
      const Stages stages({tail, norm, block.z, seat.channel});
      walk.visit_cells(block, seat, [&](const Raster::Place& cell) {
        if constexpr (Size == 0) {
          any_window(stages, cell, seat.channel);
        } else {
          max_windows(stages, cell, seat.channel);
        }
      });
    });
  }

  RECTIFIER_INLINE const T* pixel(int image, int row, int column) const {
    return input + offset_of(tail.input, image, row, column);
  }

  RECTIFIER_INLINE int64_t output_offset(const Raster::Place& at, int channel) const {
    return offset_of(tail.output, at.image, at.row, at.column) + channel;
  }

  RECTIFIER_INLINE void write(const Maxima<n>& window, const Raster::Place& at, int channel) const {
    const bool kept = !normalises || at.image < images_kept(norm, walk, tail.step);
    (kept ? pack<T>(window.values) : Packed<T, n>{}).write(output + output_offset(at, channel));
    if (winners != nullptr) window.write_places(winners + output_offset(at, channel));
  }

  RECTIFIER_INLINE void any_window(const Stages& stages, const Raster::Place& at,
                                   int channel) const {
    const int size = tail.pool.size;
    const int top = tail.window_start(at.row);
    const int left = tail.window_start(at.column);
    const int first_y = greatest(-top, 0);
    const int first_x = greatest(-left, 0);
    Maxima<n> window(all<n>(-INFINITY), first_y * size + first_x);
    Floats<n> sum = all<n>(0);
    for (int y = first_y; y < least(size, tail.input.height - top); ++y) {
      for (int x = first_x; x < least(size, tail.input.width - left); ++x) {
        const Floats<n> values = stages.compute(stages.read(pixel(at.image, top + y, left + x)));
        window.offer(values, y * size + x);
        sum = sum + values;
      }
    }
    if (tail.averages) {
      const float pixels = tail.averaged_pixels(at);
      RECTIFIER_UNROLL
      for (int i = 0; i < n; ++i) window.values[i] = sum[i] / pixels;
    }
    tail.drop(window.values, at, channel);
    write(window, at, channel);
  }

  /// The maxima along `Rows` rows of a window. Outside the map it reads the nearest pixel. The
  /// first of equal values wins, so a copy before the map stands for that pixel, and one after it
  /// loses.
  template <int Rows>
  RECTIFIER_INLINE void row_maxima(const Stages& stages, int image, int top, int left,
                                   Maxima<n> (&rows)[Rows]) const {
    decltype(stages.read(input)) products[Rows][Size];
    RECTIFIER_UNROLL
    for (int i = 0; i < Rows * Size; ++i) {
      products[i / Size][i % Size] =
          stages.read(pixel(image, greatest(least(top + i / Size, tail.input.height - 1), 0),
                            greatest(least(left + i % Size, tail.input.width - 1), 0)));
    }
    RECTIFIER_UNROLL
    for (int y = 0; y < Rows; ++y) {
      rows[y] = {stages.compute(products[y][0]), greatest(-left, 0)};
      RECTIFIER_UNROLL
      for (int x = 1; x < Size; ++x) rows[y].offer(stages.compute(products[y][x]), x);
    }
  }

  RECTIFIER_INLINE void max_windows(const Stages& stages, Raster::Place at, int channel) const {
    constexpr int shared = Size - Stride;
    at.row *= cell_height;
    const int end = least(at.row + cell_height, tail.output.height);
    const int left = at.column * Stride - tail.pool.pad;
    Maxima<n> carried[1];
    if constexpr (shared > 0)
      row_maxima(stages, at.image, at.row * Stride - tail.pool.pad, left, carried);
    do {
      Maxima<n> rows[Stride];
      const int top = at.row * Stride - tail.pool.pad;
      row_maxima(stages, at.image, top + shared, left, rows);
      Maxima<n> window = shared > 0 ? carried[0] : rows[0];
      RECTIFIER_UNROLL
      for (int i = 0; i < n; ++i) window.places[i] += greatest(-top, 0) * Size;
      RECTIFIER_UNROLL
      for (int y = 1; y < Size; ++y) window.offer(rows[y - shared], y * Size);
      write(window, at, channel);
      carried[0] = rows[Stride - 1];
    } while (shared > 0 && ++at.row < end);
  }
};

template <class Stages, int Size, int Stride>
Job job_with(const Target& target, const TailForward& operation, const Norm& norm, TailKind kind) {
  using Body = TailForwardKernel<Stages, Size, Stride>;
  using T = typename Body::T;
  const Shape& output = operation.tail.output;
  const Shape cells{divide_up(output.height, Body::cell_height), output.width, output.channels};
  const Walk walk(Runs(target.program.batch, norm.group), cells, Body::n);
  const Grid grid = walk.grid(target.processors * Body::resident * 4);
  return {name_of(kind), [=](const Queue& queue, const Frame& frame) {
            launch(
                queue, grid,
                Body{TailSpec(operation.tail, queue, frame),
                     NormSpec(norm, operation.tail.bias, frame), walk, frame.at<T>(operation.input),
                     frame.at<T>(operation.output), frame.at<uint8_t>(operation.winners)});
          }};
}

}  // namespace

Job norm_job(const Target& target, std::span<const Operation> operations) {
  const auto& [norm, input, output] = std::get<NormForward>(operations.front());
  const TailForward* next = tail_after_norm(target.program, operations);
  TailForward both =
      next != nullptr ? *next : TailForward{.tail = {norm.shape, norm.shape}, .output = output};
  both.input = input;
  const TailKind kind = kind_of(both.tail, target.program.type(input));
  Job job = both.tail.elementwise()     ? elementwise_job(target, both, norm)
            : kind == TailKind::max_2_2 ? job_with<BatchNormalised, 2, 2>(target, both, norm, kind)
                                        : job_with<BatchNormalised, 3, 2>(target, both, norm, kind);
  job.name = next != nullptr ? "norm and " + job.name : "norm";
  job.operation_count = next != nullptr ? 2 : 1;
  return job;
}

Job job_for(const Target& target, const TailForward& operation) {
  if (operation.tail.elementwise()) return elementwise_job(target, operation, {});
  using AnyCurve = Activated<Bf16, wide, Curves::any>;
  using Rectified = Activated<Bf16, wide, Curves::rectifiers>;
  const ElementType type = target.program.type(operation.input);
  const TailKind kind = kind_of(operation.tail, type);
  switch (kind) {
    case TailKind::max_2_2:
      return job_with<Rectified, 2, 2>(target, operation, {}, kind);
    case TailKind::max_3_3:
      return job_with<Rectified, 3, 3>(target, operation, {}, kind);
    case TailKind::max_3_2:
      return job_with<Rectified, 3, 2>(target, operation, {}, kind);
    case TailKind::lrn_max_3_2:
      return operation.tail.slopes == no_tensor
                 ? job_with<WideLrn<Curves::fixed_slope>, 3, 2>(target, operation, {}, kind)
                 : job_with<WideLrn<Curves::rectifiers>, 3, 2>(target, operation, {}, kind);
    case TailKind::pool:
      return job_with<AnyCurve, 0, 0>(target, operation, {}, kind);
    default:
      break;
  }
  return with_element(
      type, [&]<class T>(T) { return job_with<AnyStages<T>, 0, 0>(target, operation, {}, kind); });
}

}  // namespace rectifier::backend::cuda
