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

/// to = function(from), where `make(channel)` gives the function for a vector of channels. It may
/// call `apply` with one of several.
template <class Make>
HWY_INLINE void map_area(const Area& from, const Area& to, Extent extent, const Make& make) {
  with_type(from.pixels.type, [&]<class From>() HWY_ATTR {
    with_type(to.pixels.type, [&]<class To>() HWY_ATTR {
      for (int channel = 0; channel < extent.channels; channel += lanes) {
        const Cursor<From> source(from, channel);
        const Cursor<To> target(to, channel);
        make(channel, [&](const auto& function) HWY_ATTR {
          for_each_pixel(extent, channel, [&](int row, int column, int count) HWY_ATTR {
            store(function(load(source.at(row, column), count)), target.at(row, column), count);
          });
        });
      }
    });
  });
}

HWY_FLATTEN void convert(Area from, Area to, Extent extent) {
  map_area(from, to, extent, [](int /*channel*/, const auto& apply) HWY_ATTR {
    apply([](Vector value) HWY_ATTR { return value; });
  });
}

HWY_FLATTEN void activate(Area from, Area to, Extent extent, const Unit& unit) {
  map_area(from, to, extent, [unit](int channel, const auto& apply) HWY_ATTR {
    const Vector bias = load(unit.bias + channel);
    const Vector slope = load(unit.slopes + channel);
    const Mask marked = hn::Lt(slope, hn::Zero(floats));
    if (is_smooth(unit.kind)) {
      apply([&](Vector x) HWY_ATTR { return smooth(unit.kind, hn::Add(x, bias)); });
      return;
    }
    const bool marks = unit.mark != 0 && !hn::AllFalse(floats, marked);
    apply([&](Vector x) HWY_ATTR {
      const Vector y = hn::Add(x, bias);
      const Mask negative = hn::Le(y, hn::Zero(floats));
      const Vector value = hn::IfThenElse(negative, hn::Mul(y, slope), y);
      return marks ? mark_branches(value, negative, marked, unit.mark) : value;
    });
  });
}

template <class Gradient, class Saved, class Result>
HWY_INLINE void unit_gradient(const UnitGradient& maps, Extent extent, Unit unit, int channel) {
  const Cursor<Gradient> gradients(maps.gradient, channel);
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
      Vector gradient = load(gradients.at(row, column), count);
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

void update(const float* gradient, float* velocity, float* weights, int64_t count, Step step) {
  const Vector momentum = splat(step.momentum);
  const Vector decay = splat(step.decay);
  const Vector rate = splat(step.rate);
  for (int64_t i = 0; i < count; i += lanes) {
    const auto some = static_cast<int>(std::min<int64_t>(count - i, lanes));
    const Vector w = load(weights + i, some);
    const Vector push = hn::MulAdd(decay, w, load(gradient + i, some));
    const Vector v = hn::NegMulAdd(rate, push, hn::Mul(momentum, load(velocity + i, some)));
    store(v, velocity + i, some);
    store(hn::Add(w, v), weights + i, some);
  }
}

PointwiseRoutines routines() { return {convert, activate, activation_gradient, update}; }

}  // namespace
}  // namespace rectifier::backend::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rectifier::backend::cpu {

PointwiseRoutines pointwise_routines(Isa isa) { return RECTIFIER_FOR_ISA(isa, routines)(); }

}  // namespace rectifier::backend::cpu
#endif
