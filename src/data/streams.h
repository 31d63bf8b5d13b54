#pragma once

#include <cstdint>

#include "base/random.h"

namespace rectifier::data {

/// Each kind of choice has its own stream, so that switching one on changes no other.
enum class Choice : uint8_t { place, first_flip, composition };

inline RandomStream view_stream(uint64_t seed, Choice choice, uint64_t subject) {
  return {seed, Purpose::view, subject, static_cast<uint32_t>(choice)};
}

}  // namespace rectifier::data
