#pragma once

#include <mpi.h>

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "cluster/transport.h"

namespace rectifier::cluster {

/// Learns of other ranks' failures and deaths, which MPI does not report. The first rank and each
/// other one send each other a heartbeat, and the first passes bad news on. Time is counted in
/// ticks, so a job that is suspended as a whole loses no rank. One thread at a time may use it.
class Watch {
 public:
  static constexpr auto tick = std::chrono::milliseconds(100);

  Watch(MPI_Comm channel, int index, int count);

  /// Does nothing until the next tick is due, and nothing after a failure, when MPI may know of
  /// buffers that are being freed. A rank that is `waiting` for others counts those that are
  /// leaving as lost.
  void keep(bool waiting);

  const std::optional<Failure>& failure() const { return failure_; }
  void report(const Failure& failure);

  void start_leaving() { leaving_ = true; }
  bool first_is_lost() const { return first_is_lost_; }

 private:
  enum class Tag : uint8_t { beat, last_beats, failure };

  void listen(bool waiting);
  void spread(const Failure& failure);
  void send(Tag tag, const std::string& text);

  MPI_Comm channel_;
  int index_;
  Range peers_;
  std::vector<int> silent_ticks_;  ///< by rank
  std::chrono::steady_clock::time_point next_tick_;
  int ticks_ = 0;

  std::optional<Failure> failure_;
  std::string news_;  ///< the failure as it is sent, which must outlive the sending
  bool leaving_ = false;
  bool first_is_lost_ = false;
};

}  // namespace rectifier::cluster
