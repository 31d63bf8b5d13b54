#pragma once

#include <fmt/format.h>

#include <utility>

#include "rectifier/error.h"

namespace rectifier {

/// Throws an Error: something went wrong that the call did not cause.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw Error(fmt::format(message, std::forward<Args>(args)...));
}

/// Throws an InputError: the call or its input is wrong.
template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> message, Args&&... args) {
  throw InputError(fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace rectifier
