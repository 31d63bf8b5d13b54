#pragma once

#include <string>

#include "rectifier/error.h"

namespace rectifier::test {

/// The message of the InputError that `call` throws, or "not refused".
template <class Call>
std::string refusal(const Call& call) {
  try {
    call();
  } catch (const InputError& error) {
    return error.what();
  }
  return "not refused";
}

}  // namespace rectifier::test
