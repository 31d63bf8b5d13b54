#pragma once

#include <memory>
#include <optional>
#include <string>

#include "backend/backend.h"
#include "base/thread_pool.h"
#include "cluster/ranks.h"
#include "rectifier/devices.h"
#include "rectifier/observer.h"

namespace rectifier::api {

/// Checks --threads, and gives what ThreadPool takes.
int thread_count(std::optional<int> threads);
/// The same, where the default is this rank's share of the cores.
int thread_count(const Compute& compute, const cluster::Ranks& ranks);

/// The ranks of a process that works by itself.
const cluster::Ranks& alone();

backend::Precision parse_precision(const std::string& name);
std::string precision_name(backend::Precision precision);

/// The device that `compute` names, once it has passed its self-test.
std::unique_ptr<backend::Backend> open_backend(const Compute& compute, ThreadPool& pool,
                                               Observer& observer);
/// This rank's device. All ranks open theirs together.
std::unique_ptr<backend::Backend> open_backend(const Compute& compute, ThreadPool& pool,
                                               Observer& observer, const cluster::Ranks& ranks);

/// A job's threads and its device.
struct Session {
  /// For a process that works alone.
  Session(const Compute& compute, Observer& observer);
  /// With this rank's device and share of the cores. All ranks make theirs together.
  Session(const Compute& compute, Observer& observer, const cluster::Ranks& all);

  /// The device and its hardware, for people.
  std::string description() const;

  const cluster::Ranks& ranks;
  ThreadPool pool;
  std::unique_ptr<backend::Backend> backend;
};

}  // namespace rectifier::api
