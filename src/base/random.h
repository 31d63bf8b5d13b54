#pragma once

#include <cmath>
#include <cstdint>

#include "base/portable.h"

// Every random number is a pure function of the seed and of what it is for, so threads, devices
// and a resumed run all draw the same ones.
namespace rectifier {

enum class Purpose : uint8_t { weights, order, view, colour, dropout, synthetic };

struct RandomBits {
  uint32_t word[4];
};

/// Philox 4x32 with ten rounds (Salmon et al., 2011).
RECTIFIER_PORTABLE inline RandomBits philox(uint64_t key, RandomBits counter) {
  auto key0 = static_cast<uint32_t>(key);
  auto key1 = static_cast<uint32_t>(key >> 32);
  for (int round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{0xD2511F53U} * counter.word[0];
    const uint64_t second = uint64_t{0xCD9E8D57U} * counter.word[2];
    counter = {{static_cast<uint32_t>(second >> 32) ^ counter.word[1] ^ key0,
                static_cast<uint32_t>(second),
                static_cast<uint32_t>(first >> 32) ^ counter.word[3] ^ key1,
                static_cast<uint32_t>(first)}};
    key0 += 0x9E3779B9U;
    key1 += 0xBB67AE85U;
  }
  return counter;
}

/// Block number `block` of the stream that the other arguments name. `subject` is usually a
/// sample's draw or a parameter's index; `part` (24 bits) tells layers apart.
RECTIFIER_PORTABLE inline RandomBits random_block(uint64_t seed, Purpose purpose, uint64_t subject,
                                                  uint32_t part, uint32_t block) {
  return philox(seed, {{block, part << 8 | static_cast<uint32_t>(purpose),
                        static_cast<uint32_t>(subject), static_cast<uint32_t>(subject >> 32)}});
}

/// Reads one stream in order.
class RandomStream {
 public:
  RandomStream(uint64_t seed, Purpose purpose, uint64_t subject, uint32_t part = 0)
      : seed_(seed), subject_(subject), part_(part), purpose_(purpose) {}

  uint32_t bits() {
    if (used_ % 4 == 0) {
      block_ = random_block(seed_, purpose_, subject_, part_, static_cast<uint32_t>(used_ / 4));
    }
    return block_.word[used_++ % 4];
  }

  /// Uniform in [0, bound).
  uint32_t below(uint32_t bound) { return static_cast<uint32_t>(uint64_t{bits()} * bound >> 32); }

  /// Uniform in (0, 1).
  float uniform() { return (static_cast<float>(bits() >> 9) + 0.5F) * 0x1p-23F; }

  /// Standard normal, by the Box-Muller method, which makes two at a time.
  float normal() {
    has_spare_ = !has_spare_;
    if (!has_spare_) return spare_;
    const float radius = std::sqrt(-2.0F * std::log(uniform()));
    const float angle = 6.2831853F * uniform();
    spare_ = radius * std::sin(angle);
    return radius * std::cos(angle);
  }

 private:
  uint64_t seed_;
  uint64_t subject_;
  uint64_t used_ = 0;
  RandomBits block_{};
  uint32_t part_;
  float spare_ = 0;
  Purpose purpose_;
  bool has_spare_ = false;
};

}  // namespace rectifier
