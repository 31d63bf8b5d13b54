#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "backend/cuda/kernels/block.h"
#include "base/element.h"

// Element types, vector loads and stores, and cheap arithmetic, for the GPU and the host alike.
namespace rectifier::backend::cuda {

struct Bf16 {
  uint16_t bits;
};

/// Calls `use` with a value of the type that `type`, bf16 or f32, names.
template <class Use>
auto with_element(ElementType type, const Use& use) {
  return type == ElementType::bf16 ? use(Bf16{}) : use(float{});
}

template <class To, class From>
RECTIFIER_INLINE To same_bits(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

/// Two values rounded to bf16, `low` in the low half.
RECTIFIER_INLINE uint32_t pack_pair(float low, float high) {
#ifdef __CUDA_ARCH__
  uint32_t pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
#else
  return to_bf16(low) | uint32_t{to_bf16(high)} << 16;
#endif
}

template <int N>
struct Floats {
  float at[N];

  RECTIFIER_INLINE float& operator[](int i) { return at[i]; }
  RECTIFIER_INLINE const float& operator[](int i) const { return at[i]; }
};

template <int N>
RECTIFIER_INLINE Floats<N> all(float value) {
  Floats<N> values;
  RECTIFIER_UNROLL
  for (int i = 0; i < N; ++i) values[i] = value;
  return values;
}

template <int N>
RECTIFIER_INLINE Floats<N> operator+(Floats<N> left, const Floats<N>& right) {
  RECTIFIER_UNROLL
  for (int i = 0; i < N; ++i) left[i] += right[i];
  return left;
}

template <int N>
RECTIFIER_INLINE Floats<N> operator-(Floats<N> left, const Floats<N>& right) {
  RECTIFIER_UNROLL
  for (int i = 0; i < N; ++i) left[i] -= right[i];
  return left;
}

/// N elements as they lie in memory, aligned so that they move in the widest accesses.
template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Packed {
  static constexpr int per_word = sizeof(T) * N < 4 ? N : 4 / sizeof(T);
  using Word = std::conditional_t<sizeof(T) * N == 1, uint8_t,
                                  std::conditional_t<sizeof(T) * N == 2, uint16_t, uint32_t>>;
  Word words[N / per_word];

  RECTIFIER_INLINE static Packed read(const T* from) {
#ifdef __CUDA_ARCH__
    return *reinterpret_cast<const Packed*>(from);
#else
    Packed packed;
    memcpy(&packed, reinterpret_cast<const Packed*>(from), sizeof packed);
    return packed;
#endif
  }

  RECTIFIER_INLINE void write(T* to) const {
#ifdef __CUDA_ARCH__
    *reinterpret_cast<Packed*>(to) = *this;
#else
    memcpy(reinterpret_cast<Packed*>(to), this, sizeof *this);
#endif
  }

  RECTIFIER_INLINE auto operator[](int i) const {
    const uint32_t word = words[i / per_word];
    if constexpr (std::is_same_v<T, uint8_t>) {
      return static_cast<int>(word >> (i % per_word * 8) & 0xFFU);
    } else if constexpr (std::is_same_v<T, Bf16>) {
      return same_bits<float>(i % 2 == 0 ? word << 16 : word & 0xFFFF0000U);
    } else {
      return same_bits<T>(word);
    }
  }

  RECTIFIER_INLINE Floats<N> floats() const {
    Floats<N> values;
    RECTIFIER_UNROLL
    for (int i = 0; i < N; ++i) values[i] = (*this)[i];
    return values;
  }
};

template <int N, class T>
RECTIFIER_INLINE Floats<N> load(const T* from) {
  return Packed<T, N>::read(from).floats();
}

/// From a tensor that may be absent.
template <int N, class T>
RECTIFIER_INLINE Floats<N> load_or(const T* tensor, int64_t offset, float absent) {
  return tensor == nullptr ? all<N>(absent) : load<N>(tensor + offset);
}

/// Maps of one shape that a kernel reads side by side. Any may be absent.
struct SideMaps {
  const void* at[3] = {};
};

/// The same N elements of the first `Count` of them, with zeros for those that are absent.
template <class T, int N, int Count>
struct SideVectors {
  static constexpr int count = Count;
  Packed<T, N> at[Count > 0 ? Count : 1] = {};

  SideVectors() = default;
  RECTIFIER_INLINE SideVectors(const SideMaps& maps, int64_t offset) {
    RECTIFIER_UNROLL
    for (int i = 0; i < Count; ++i) {
      const auto* map = static_cast<const T*>(maps.at[i]);
      if (map != nullptr) at[i] = Packed<T, N>::read(map + offset);
    }
  }
};

template <class T>
RECTIFIER_INLINE float load_one(const T* from) {
  return Packed<T, 1>::read(from)[0];
}

template <class T, int N>
RECTIFIER_INLINE Packed<T, N> pack(const Floats<N>& values) {
  Packed<T, N> packed;
  if constexpr (std::is_same_v<T, float>) {
    packed = same_bits<Packed<T, N>>(values);
  } else if constexpr (N == 1) {
    packed.words[0] = static_cast<uint16_t>(pack_pair(values[0], 0));
  } else {
    RECTIFIER_UNROLL
    for (int i = 0; i < N; i += 2) packed.words[i / 2] = pack_pair(values[i], values[i + 1]);
  }
  return packed;
}

template <int N, class T>
RECTIFIER_INLINE void store(T* to, const Floats<N>& values) {
  pack<T>(values).write(to);
}

template <class T>
RECTIFIER_INLINE void store_one(T* to, float value) {
  store(to, Floats<1>{{value}});
}

/// The larger value, or NaN if either is.
RECTIFIER_INLINE float larger(float a, float b) {
#ifdef __CUDA_ARCH__
  float result;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
#else
  return std::isnan(a) || a > b ? a : b;
#endif
}

template <class T>
RECTIFIER_INLINE T least(T a, T b) {
  return a < b ? a : b;
}

template <class T>
RECTIFIER_INLINE T greatest(T a, T b) {
  return a > b ? a : b;
}

/// base^exponent for a positive base, to about 1e-6, in three instructions.
RECTIFIER_INLINE float power(float base, float exponent) {
#ifdef __CUDA_ARCH__
  float result;
  asm("lg2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(base));
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(result * exponent));
  return result;
#else
  return std::pow(base, exponent);
#endif
}

/// Divides numbers from 0 to 2^31 - 1 by a fixed divisor with a multiplication and a shift.
class Divisor {
 public:
  struct Result {
    int quotient;
    int remainder;
  };

  Divisor() = default;
  explicit Divisor(int64_t divisor) : divisor_(static_cast<int>(divisor)) {
    while ((int64_t{1} << shift_) < divisor) ++shift_;
    multiplier_ = static_cast<uint32_t>((((int64_t{1} << shift_) - divisor) << 32) / divisor + 1);
  }

  RECTIFIER_INLINE int value() const { return divisor_; }
  RECTIFIER_INLINE Result divide(int number) const {
    const auto bits = static_cast<uint32_t>(number);
    const auto high = static_cast<uint32_t>(uint64_t{bits} * multiplier_ >> 32);
    const auto quotient = static_cast<int>((high + bits) >> shift_);
    return {quotient, number - quotient * divisor_};
  }

 private:
  int divisor_ = 1;
  uint32_t multiplier_ = 1;
  int shift_ = 0;
};

/// Numbers the pixels of a batch of maps, or any other grid for each image, in memory order.
struct Raster {
  struct Place {
    int image;
    int row;
    int column;
  };

  Divisor height;
  Divisor width;

  Raster() = default;
  Raster(int rows, int columns) : height(rows), width(columns) {}

  RECTIFIER_INLINE Place place(int index) const {
    const auto [line, column] = width.divide(index);
    const auto [image, row] = height.divide(line);
    return {image, row, column};
  }
};

/// The index of a pixel's first element in a batch of maps.
RECTIFIER_INLINE int64_t offset_of(const Shape& shape, int image, int row, int column) {
  return int64_t{(image * shape.height + row) * shape.width + column} * shape.channels;
}

}  // namespace rectifier::backend::cuda
