#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

#include "backend/link.h"
#include "rectifier/observer.h"

namespace rectifier::cluster {

/// Why a rank cannot go on.
struct Failure {
  enum class Kind : uint8_t { error, input, stopped };

  Kind kind = Kind::error;
  std::string message;

  [[noreturn]] void raise() const {
    if (kind == Kind::stopped) throw Stopped(message);
    if (kind == Kind::input) throw InputError(message);
    throw Error(message);
  }
};

/// The link between the ranks' host memory. Once any rank has failed or is lost, each call throws.
class Transport : public backend::Link {
 public:
  virtual int index() const = 0;
  virtual int count() const = 0;

  /// Throws if that has happened.
  virtual void check() = 0;
  /// Tells the others that this rank has given up.
  virtual void abandon(const Failure& failure) = 0;
};

/// What librectifier_mpi.so offers the program. The two are built together, and share C++ types.
struct MpiModule {
  /// Null if the program has started MPI for itself.
  std::unique_ptr<Transport> (*join)();
  /// The file of the MPI library that was loaded.
  std::filesystem::path (*library)();
};

}  // namespace rectifier::cluster
