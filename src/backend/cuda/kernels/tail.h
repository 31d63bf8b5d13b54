#pragma once

#include <string>

#include "backend/cuda/kernels/walk.h"

// What the tail's forward and backward kernels share.
namespace rectifier::backend::cuda {

/// The LRN size that has a kernel with `wide` channels a thread, and its reach to either side.
constexpr int wide_lrn_size = 5;
constexpr int wide_lrn_reach = wide_lrn_size / 2;

/// A tail with its addresses. One that does not pool has windows of 1 x 1.
struct TailSpec {
  Shape input;
  Shape output;
  ActivationSpec activation;
  model::Lrn lrn;
  model::Pool pool;
  DropoutMask dropout;
  Divisor lrn_group;
  bool normalises;
  bool averages;
  bool drops;
  const Step* step;
  const Sample* samples;

  TailSpec(const Tail& tail, const Queue& queue, const Frame& frame)
      : input(tail.input),
        output(tail.output),
        activation(tail, frame),
        lrn(tail.lrn.value_or(model::Lrn{})),
        pool(tail.pool.value_or(model::Pool{.size = 1, .stride = 1})),
        dropout(tail.dropout.value_or(DropoutMask{})),
        lrn_group(input.channels / lrn.groups),
        normalises(tail.lrn.has_value()),
        averages(tail.pool && !tail.max_pools()),
        drops(tail.dropout.has_value()),
        step(queue.step),
        samples(queue.samples) {}

  /// The first channel of the LRN group that holds `channel`.
  RECTIFIER_INLINE int group_begin(int channel) const {
    return channel - lrn_group.divide(channel).remainder;
  }

  /// Where an output's window starts along one side, which may be in the padding.
  RECTIFIER_INLINE int window_start(int index) const { return index * pool.stride - pool.pad; }

  /// What an average divides by.
  RECTIFIER_INLINE float averaged_pixels(const Raster::Place& window) const {
    return static_cast<float>(pooled_count(pool, window_start(window.row), input.height) *
                              pooled_count(pool, window_start(window.column), input.width));
  }

  /// Multiplies N channels of one output pixel by their dropout mask.
  template <int N>
  RECTIFIER_INLINE void drop(Floats<N>& values, const Raster::Place& at, int channel) const {
    if (!drops) return;
    const auto element = static_cast<uint32_t>(offset_of(output, 0, at.row, at.column) + channel);
    const uint64_t draw = at.image < step->images ? samples[at.image].draw : 0;
    const uint32_t keeps = dropout_keeps(dropout.seed, dropout.layer, draw,
                                         dropout.first_group + element / 8, dropout.rate) >>
                           element % 8;
    RECTIFIER_UNROLL
    for (int i = 0; i < N; ++i) values[i] *= (keeps >> i & 1U) != 0 ? dropout.scale : 0;
  }
};

/// LRN of any size, one channel at a time. `pixel` points at a pixel's products.
template <class T>
struct PlainLrn {
  const TailSpec& tail;
  const T* pixel;

  RECTIFIER_INLINE float activated(int channel) const {
    return Activation<T, 1>(tail.activation, channel).forward(load<1>(pixel + channel))[0];
  }

  /// Calls `visit` for each channel within reach of `channel`.
  template <class Visit>
  RECTIFIER_INLINE void neighbours(int channel, const Visit& visit) const {
    const int group = tail.group_begin(channel);
    const int reach = tail.lrn.size / 2;
    const int end = least(channel + reach + 1, group + tail.lrn_group.value());
    for (int other = channel - least(reach, channel - group); other < end; ++other) visit(other);
  }

  /// k + alpha * the sum of squares.
  RECTIFIER_INLINE float base(int channel) const {
    float squares = 0;
    neighbours(channel, [&](int other) {
      const float value = activated(other);
      squares += value * value;
    });
    return tail.lrn.k + tail.lrn.alpha * squares;
  }
};

/// Where a thread's `wide` channels lie in their LRN group.
struct Neighbourhood {
  int channel;
  int begin;
  int end;

  RECTIFIER_INLINE Neighbourhood(const TailSpec& tail, int first)
      : channel(first), begin(tail.group_begin(first)), end(begin + tail.lrn_group.value()) {}
};

/// A thread's `wide` channels with `Halo` more on either side, which are zero beyond the LRN group.
template <class T, int Halo>
struct Span {
  static constexpr int size = wide + 2 * Halo;

  Packed<T, Halo> before{};
  Packed<T, wide> middle{};
  Packed<T, Halo> after{};

  Span() = default;
  RECTIFIER_INLINE Span(const T* pixel, const Neighbourhood& around) {
    const T* at = pixel + around.channel;
    middle = Packed<T, wide>::read(at);
    if (around.channel > around.begin) before = Packed<T, Halo>::read(at - Halo);
    if (around.channel + wide < around.end) after = Packed<T, Halo>::read(at + wide);
  }

  RECTIFIER_INLINE auto operator[](int i) const {
    if (i < Halo) return before[i];
    return i < Halo + wide ? middle[i - Halo] : after[i - Halo - wide];
  }

  RECTIFIER_INLINE Floats<size> floats() const {
    Floats<size> values;
    RECTIFIER_UNROLL
    for (int i = 0; i < size; ++i) values[i] = (*this)[i];
    return values;
  }
};

/// The sums of each five neighbours. Two at a time share four of their terms.
template <int N>
RECTIFIER_INLINE Floats<N - 4> sums_of_five(const Floats<N>& terms) {
  Floats<N - 4> sums;
  RECTIFIER_UNROLL
  for (int i = 0; i < N - 4; i += 2) {
    const float shared = (terms[i + 1] + terms[i + 2]) + (terms[i + 3] + terms[i + 4]);
    sums[i] = terms[i] + shared;
    sums[i + 1] = shared + terms[i + 5];
  }
  return sums;
}

/// LRN's k + alpha * the sum of squares, for all but the two outer channels on either side.
template <int N>
RECTIFIER_INLINE Floats<N - 4> lrn_bases(const model::Lrn& lrn, Floats<N> activated) {
  RECTIFIER_UNROLL
  for (int i = 0; i < N; ++i) activated[i] *= activated[i];
  Floats<N - 4> bases = sums_of_five(activated);
  RECTIFIER_UNROLL
  for (int i = 0; i < N - 4; ++i) bases[i] = lrn.k + lrn.alpha * bases[i];
  return bases;
}

/// Which kernel a tail gets. Each but the last takes `wide` channels of bf16 a thread.
enum class TailKind : uint8_t { elementwise, max_2_2, max_3_3, max_3_2, lrn_max_3_2, pool, any };

inline TailKind kind_of(const Tail& tail, ElementType type) {
  if (!is_wide(type, tail.input.channels)) return TailKind::any;
  if (tail.elementwise()) return TailKind::elementwise;
  const auto max_pools = [&](int size, int stride) {
    return tail.max_pools() && tail.pool->size == size && tail.pool->stride == stride &&
           !tail.dropout && ActivationSpec::curve_of(tail) == Curve::rectifier;
  };
  if (tail.lrn) {
    const bool fits =
        tail.lrn->size == wide_lrn_size && tail.input.channels / tail.lrn->groups % wide == 0;
    return fits && max_pools(3, 2) ? TailKind::lrn_max_3_2 : TailKind::any;
  }
  if (tail.saved == Saved::input) return TailKind::pool;
  if (max_pools(2, 2)) return TailKind::max_2_2;
  if (max_pools(3, 3)) return TailKind::max_3_3;
  return max_pools(3, 2) ? TailKind::max_3_2 : TailKind::pool;
}

inline std::string name_of(TailKind kind) {
  constexpr const char* names[] = {"elementwise",     "max 2/2", "max 3/3",     "max 3/2",
                                   "LRN and max 3/2", "pool",    "any channels"};
  return std::string("tail, ") + names[static_cast<int>(kind)];
}

}  // namespace rectifier::backend::cuda
