#include "backend/cpu/simd/pointwise.h"

#include <algorithm>

#include "backend/cpu/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/simd/pointwise.cpp"
#include <hwy/foreach_target.h>
// Highway's other headers must come after it.
#include <hwy/contrib/math/math-inl.h>

#include "backend/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rectifier::backend::cpu::HWY_NAMESPACE {
namespace {

using model::ActivationKind;

/// One vector of channels in an Area.
template <class T>
struct Cursor {
  T* start;
  int64_t stride;
  int64_t row_stride;

  Cursor(const Area& area, int channel)
      : start(RECTIFIER_AS(T, area.pixels.at(0, channel))),
        stride(area.pixels.stride),
        row_stride(area.row_pixels * stride) {}

  HWY_INLINE T* at(int row, int column) const { return start + row * row_stride + column * stride; }
};

/// The same where the type is known only at run time, and the Area may be absent.
struct AnyCursor {
  Cursor<std::byte> bytes;
  bool is_bf16;

  AnyCursor(const Area& area, int channel)
      : bytes(area, channel), is_bf16(area.pixels.type == ElementType::bf16) {
    bytes.stride *= area.pixels.element_bytes();
    bytes.row_stride *= area.pixels.element_bytes();
  }

  HWY_INLINE Vector add_to(Vector value, int row, int column, int count) const {
    if (bytes.start == nullptr) return value;
    const std::byte* from = bytes.at(row, column);
    return hn::Add(value, is_bf16 ? load(reinterpret_cast<const Bf16*>(from), count)
                                  : load(reinterpret_cast<const float*>(from), count));
  }
};

/// Calls `visit(row, column, count)`, where the count is a constant for whole vectors.
template <class Visit>
HWY_INLINE void for_each_pixel(Extent extent, int channel, const Visit& visit) {
  const int count = extent.channels - channel;
  for (int row = 0; row < extent.rows; ++row) {
    if (count >= lanes) {
      for (int column = 0; column < extent.columns; ++column) visit(row, column, lanes);
    } else {
      for (int column = 0; column < extent.columns; ++column) visit(row, column, count);
    }
  }
}

bool is_smooth(ActivationKind kind) {
  return kind == ActivationKind::tanh || kind == ActivationKind::sigmoid;
}

HWY_NOINLINE Vector smooth(ActivationKind kind, Vector y) {
  const Vector limit = splat(80);
  const Vector bounded = hn::Clamp(y, hn::Neg(limit), limit);
  const Vector value =
      kind == ActivationKind::tanh
          ? hn::Tanh(floats, bounded)
          : hn::Div(splat(1), hn::Add(splat(1), hn::Exp(floats, hn::Neg(bounded))));
  return hn::IfThenElse(hn::IsNaN(y), y, value);
}

/// mark_branch() in the lanes of `marked`.
HWY_INLINE Vector mark_branches(Vector value, Mask negative, Mask marked, uint32_t mark) {
  const Integers bits = hn::BitCast(integers, value);
  const Integers bit = hn::Set(integers, static_cast<int32_t>(mark));
  const Integers kept = hn::Set(integers, static_cast<int32_t>(~(2 * mark - 1)));
  const Vector result = hn::IfThenElse(negative, hn::BitCast(floats, hn::OrAnd(bit, bits, kept)),
                                       hn::BitCast(floats, hn::And(hn::Add(bits, bit), kept)));
  return hn::IfThenElse(hn::And(marked, hn::IsFinite(value)), result, value);
}

/// Calls `visit.operator()<From, To>()` with the types of two areas.
template <class Visit>
HWY_INLINE void with_types(const Area& from, const Area& to, const Visit& visit) {
  with_type(from.pixels.type, [&]<class From>() HWY_ATTR {
    with_type(to.pixels.type, [&]<class To>() HWY_ATTR { visit.template operator()<From, To>(); });
  });
}

HWY_INLINE void store_two(Vector first, Vector second, float* to) {
  store(first, to);
  store(second, to + lanes);
}

HWY_INLINE void store_two(Vector first, Vector second, Bf16* to) {
  constexpr hn::Repartition<Bf16, decltype(floats)> both;
  hn::StoreU(hn::OrderedDemote2To(both, first, second), both, to);
}

HWY_FLATTEN void convert(Area from, Area to, Extent extent) {
  with_types(from, to, [&]<class From, class To>() HWY_ATTR {
    const Cursor<From> sources(from, 0);
    const Cursor<To> targets(to, 0);
    for (int row = 0; row < extent.rows; ++row) {
      for (int column = 0; column < extent.columns; ++column) {
        const From* source = sources.at(row, column);
        To* target = targets.at(row, column);
        int left = extent.channels;
        for (; left >= 2 * lanes; left -= 2 * lanes, source += 2 * lanes, target += 2 * lanes) {
          store_two(load(source), load(source + lanes), target);
        }
        for (; left > 0; left -= lanes, source += lanes, target += lanes)
          store(load(source, left), target, left);
      }
    }
  });
}

/// A Unit's numbers for one vector of channels.
struct UnitVector {
  Vector scale;
  Vector bias;
  Vector slope;

  HWY_INLINE UnitVector(const Unit& unit, int channel)
      : scale(load(unit.scales + channel)),
        bias(load(unit.bias + channel)),
        slope(load(unit.slopes + channel)) {}

  HWY_INLINE Vector affine(Vector x) const { return hn::MulAdd(x, scale, bias); }
  HWY_INLINE Vector rectify(Vector y) const {
    return hn::IfThenElse(hn::Le(y, hn::Zero(floats)), hn::Mul(y, slope), y);
  }
  HWY_INLINE Mask marked() const { return hn::Lt(slope, hn::Zero(floats)); }
  HWY_INLINE bool marks(const Unit& unit) const {
    return unit.mark != 0 && !hn::AllFalse(floats, marked());
  }
};

/// The usual case, two whole vectors at a time, which for bf16 is a cache line. Returns false, and
/// does nothing, if the unit needs more than a multiplication.
template <class From, class To>
HWY_INLINE bool rectify_two(const Area& from, const Area& addend, const Area& to, Extent extent,
                            const Unit& unit, int channel) {
  if (channel + 2 * lanes > extent.channels || is_smooth(unit.kind)) return false;
  const UnitVector first(unit, channel);
  const UnitVector second(unit, channel + lanes);
  const bool adds = addend.pixels.data != nullptr;
  if (first.marks(unit) || second.marks(unit) || (adds && addend.pixels.type != to.pixels.type))
    return false;
  const Cursor<From> sources(from, channel);
  const Cursor<To> addends(addend, channel);
  const Cursor<To> targets(to, channel);
  for (int row = 0; row < extent.rows; ++row) {
    for (int column = 0; column < extent.columns; ++column) {
      Vector low = first.affine(load(sources.at(row, column)));
      Vector high = second.affine(load(sources.at(row, column) + lanes));
      if (adds) {
        low = hn::Add(low, load(addends.at(row, column)));
        high = hn::Add(high, load(addends.at(row, column) + lanes));
      }
      store_two(first.rectify(low), second.rectify(high), targets.at(row, column));
    }
  }
  return true;
}

template <class From, class To>
HWY_INLINE void activate_one(const Area& from, const Area& addend, const Area& to, Extent extent,
                             Unit unit, int channel) {
  const UnitVector values(unit, channel);
  const bool marks = values.marks(unit);
  const Cursor<From> sources(from, channel);
  const AnyCursor addends(addend, channel);
  const Cursor<To> targets(to, channel);
  const auto apply = [&](const auto& function) HWY_ATTR {
    for_each_pixel(extent, channel, [&](int row, int column, int count) HWY_ATTR {
      const Vector y = values.affine(load(sources.at(row, column), count));
      store(function(addends.add_to(y, row, column, count)), targets.at(row, column), count);
    });
  };
  if (is_smooth(unit.kind)) return apply([&](Vector y) HWY_ATTR { return smooth(unit.kind, y); });
  apply([&](Vector y) HWY_ATTR {
    const Vector value = values.rectify(y);
    return marks ? mark_branches(value, hn::Le(y, hn::Zero(floats)), values.marked(), unit.mark)
                 : value;
  });
}

HWY_FLATTEN void activate_sum(Area from, Area addend, Area to, Extent extent, const Unit& unit) {
  with_types(from, to, [&]<class From, class To>() HWY_ATTR {
    for (int channel = 0; channel < extent.channels; channel += lanes) {
      if (rectify_two<From, To>(from, addend, to, extent, unit, channel)) {
        channel += lanes;
      } else {
        activate_one<From, To>(from, addend, to, extent, unit, channel);
      }
    }
  });
}

void activate(Area from, Area to, Extent extent, const Unit& unit) {
  activate_sum(from, {}, to, extent, unit);
}

template <class Gradient, class Saved, class Result>
HWY_INLINE void unit_gradient(const UnitGradient& maps, Extent extent, Unit unit, int channel) {
  const Cursor<Gradient> gradients(maps.gradient, channel);
  const AnyCursor others(maps.other, channel);
  const Cursor<Saved> saved(maps.saved, channel);
  const Cursor<Result> results(maps.result, channel);
  const Vector zero = hn::Zero(floats);
  const Vector slope = load(unit.slopes + channel);
  const bool from_input = maps.saved_is_input;
  const Vector bias = from_input ? load(unit.bias + channel) : zero;
  Vector bias_sum = zero;
  Vector slope_sum = zero;

  // `through(gradient, x)` gives the gradient at y from x, which is y or f(y).
  const auto apply = [&](const auto& through) HWY_ATTR {
    for_each_pixel(extent, channel, [&](int row, int column, int count) HWY_ATTR {
      Vector gradient = others.add_to(load(gradients.at(row, column), count), row, column, count);
      if (saved.start != nullptr) gradient = through(gradient, load(saved.at(row, column), count));
      bias_sum = hn::Add(bias_sum, gradient);
      if (results.start != nullptr) store(gradient, results.at(row, column), count);
    });
  };
  const auto rectify = [&](Vector gradient, Vector x, Mask negative) HWY_ATTR {
    slope_sum = hn::MulAdd(gradient, hn::IfThenElseZero(negative, x), slope_sum);
    return hn::IfThenElse(negative, hn::Mul(gradient, slope), gradient);
  };

  const Mask marked = hn::Lt(slope, zero);
  if (is_smooth(unit.kind)) {
    apply([&](Vector gradient, Vector x) HWY_ATTR {
      const Vector value = from_input ? smooth(unit.kind, hn::Add(x, bias)) : x;
      const Vector one = splat(1);
      return hn::Mul(gradient, unit.kind == ActivationKind::tanh
                                   ? hn::NegMulAdd(value, value, one)
                                   : hn::Mul(value, hn::Sub(one, value)));
    });
  } else if (unit.mark != 0 && !hn::AllFalse(floats, marked)) {
    const Integers bit = hn::Set(integers, static_cast<int32_t>(unit.mark));
    apply([&](Vector gradient, Vector x) HWY_ATTR {
      const Mask set = hn::RebindMask(floats, hn::TestBit(hn::BitCast(integers, x), bit));
      return rectify(gradient, x,
                     hn::Or(hn::And(marked, set), hn::AndNot(marked, hn::Le(x, zero))));
    });
  } else {
    apply([&](Vector gradient, Vector x) HWY_ATTR {
      const Vector y = hn::Add(x, bias);
      return rectify(gradient, y, hn::Le(y, zero));
    });
  }

  store(hn::Add(load(maps.bias_sums + channel), bias_sum), maps.bias_sums + channel);
  if (unit.kind != ActivationKind::prelu) return;
  if (!from_input) slope_sum = hn::Div(slope_sum, slope);
  store(hn::Add(load(maps.slope_sums + channel), slope_sum), maps.slope_sums + channel);
}

HWY_FLATTEN void activation_gradient(const UnitGradient& maps, Extent extent, const Unit& unit) {
  with_type(maps.gradient.pixels.type, [&]<class Gradient>() HWY_ATTR {
    with_type(maps.saved.pixels.type, [&]<class Saved>() HWY_ATTR {
      with_type(maps.result.pixels.type, [&]<class Result>() HWY_ATTR {
        for (int channel = 0; channel < extent.channels; channel += lanes) {
          unit_gradient<Gradient, Saved, Result>(maps, extent, unit, channel);
        }
      });
    });
  });
}

/// Calls `visit(first element, count)` for each vector of a run.
template <class Visit>
HWY_INLINE void for_each_vector(int64_t count, const Visit& visit) {
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) visit(i, lanes);
  if (i < count) visit(i, static_cast<int>(count - i));
}

HWY_FLATTEN void update(const float* gradient, float* velocity, float* weights, int64_t count,
                        Step step) {
  const Vector momentum = splat(step.momentum);
  const Vector decay = splat(step.decay);
  const Vector rate = splat(step.rate);
  const Vector clip = splat(step.clip);
  for_each_vector(count, [&](int64_t i, int some) HWY_ATTR {
    const Vector w = load(weights + i, some);
    const Vector push = hn::MulAdd(decay, w, hn::Mul(clip, load(gradient + i, some)));
    const Vector kept = hn::Mul(momentum, load(velocity + i, some));
    const Vector v = step.nesterov ? hn::Add(kept, push) : hn::NegMulAdd(rate, push, kept);
    store(v, velocity + i, some);
    store(step.nesterov ? hn::NegMulAdd(rate, hn::MulAdd(momentum, v, push), w) : hn::Add(w, v),
          weights + i, some);
  });
}

HWY_INLINE Vector blend(Vector old, Vector fresh, float momentum) {
  return hn::MulAdd(splat(momentum), old, hn::Mul(splat(1 - momentum), fresh));
}

HWY_FLATTEN void adamw(const float* gradient, float* velocity, float* squares, float* weights,
                       int64_t count, Step step) {
  for_each_vector(count, [&](int64_t i, int some) HWY_ATTR {
    const Vector w = load(weights + i, some);
    const Vector g = hn::Mul(splat(step.clip), load(gradient + i, some));
    const Vector v = blend(load(velocity + i, some), g, step.momentum);
    const Vector s = blend(load(squares + i, some), hn::Mul(g, g), step.square_momentum);
    const Vector size =
        hn::Add(hn::Sqrt(hn::Mul(s, splat(step.square_correction))), splat(step.epsilon));
    const Vector push =
        hn::MulAdd(splat(step.decay), w, hn::Div(hn::Mul(v, splat(step.correction)), size));
    store(v, velocity + i, some);
    store(s, squares + i, some);
    store(hn::NegMulAdd(splat(step.rate), push, w), weights + i, some);
  });
}

HWY_FLATTEN void follow(const float* leader, float* follower, int64_t count, float momentum) {
  for_each_vector(count, [&](int64_t i, int some) HWY_ATTR {
    store(blend(load(follower + i, some), load(leader + i, some), momentum), follower + i, some);
  });
}

PointwiseRoutines routines() {
  return {convert, activate, activate_sum, activation_gradient, update, adamw, follow};
}

}  // namespace
}  // namespace rectifier::backend::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rectifier::backend::cpu {

PointwiseRoutines pointwise_routines(Isa isa) { return RECTIFIER_FOR_ISA(isa, routines)(); }

}  // namespace rectifier::backend::cpu
#endif
