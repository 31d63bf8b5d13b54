#pragma once

#include <stdexcept>

namespace rectifier {

/// Any failure. The message is one sentence: the cause, the file or option, and the way out.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A wrong call or unusable input, which the caller can put right.
class InputError : public Error {
 public:
  using Error::Error;
};

}  // namespace rectifier
