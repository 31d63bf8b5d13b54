// Loads and stores between memory of either activation type and f32 vectors. Highway includes this
// once for each instruction set.
#if defined(RECTIFIER_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RECTIFIER_VECTORS_INL_H
#undef RECTIFIER_VECTORS_INL_H
#else
#define RECTIFIER_VECTORS_INL_H
#endif

#include <hwy/highway.h>

#include <type_traits>

#include "backend/cpu/simd/rows.h"

#define RECTIFIER_UNROLL _Pragma("GCC unroll 16")
/// For a lambda whose arguments must fold into constants or stay in registers.
#define RECTIFIER_INLINED HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace rectifier::backend::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Bf16 = hwy::bfloat16_t;

constexpr hn::ScalableTag<float> floats;
constexpr hn::RebindToSigned<decltype(floats)> integers;
constexpr hn::Rebind<Bf16, decltype(floats)> halves;
constexpr int lanes = static_cast<int>(hn::MaxLanes(floats));

using Vector = hn::Vec<decltype(floats)>;
using Integers = hn::Vec<decltype(integers)>;
using Mask = hn::Mask<decltype(floats)>;

HWY_INLINE Vector splat(float value) { return hn::Set(floats, value); }

// Given a `count` below `lanes`, these touch only that many elements; missing lanes load as zero.

template <class Tag, class T>
HWY_INLINE auto load_some(Tag tag, const T* from, int count) {
  return count >= lanes ? hn::LoadU(tag, from) : hn::LoadN(tag, from, count);
}

template <class Tag, class T>
HWY_INLINE void store_some(hn::Vec<Tag> value, Tag tag, T* to, int count) {
  count >= lanes ? hn::StoreU(value, tag, to) : hn::StoreN(value, tag, to, count);
}

HWY_INLINE Vector load(const float* from, int count = lanes) {
  return load_some(floats, from, count);
}

HWY_INLINE Vector load(const Bf16* from, int count = lanes) {
  return hn::PromoteTo(floats, load_some(halves, from, count));
}

HWY_INLINE void store(Vector value, float* to, int count = lanes) {
  store_some(value, floats, to, count);
}

HWY_INLINE void store(Vector value, Bf16* to, int count = lanes) {
  store_some(hn::DemoteTo(halves, value), halves, to, count);
}

/// `rows.data` as a pointer to the type that `rows.type` names.
#define RECTIFIER_AS(T, rows) reinterpret_cast<T*>((rows).data)

/// Calls `visit.operator()<T>()` with the C++ type of an activation type. A function with a target
/// attribute inlines only lambdas that have it too, hence HWY_ATTR on each.
template <class Visit>
HWY_INLINE void with_type(ElementType type, const Visit& visit) {
  if constexpr (lanes >= 16) {  // maps are bf16 only with AVX-512
    if (type == ElementType::bf16) return visit.template operator()<Bf16>();
  }
  visit.template operator()<float>();
}

}  // namespace rectifier::backend::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
