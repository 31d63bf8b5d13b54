#pragma once

#include <mpi.h>

#include <cstdint>
#include <deque>
#include <span>
#include <vector>

namespace rectifier::cluster {

/// A queue of sums over the ranks, in place. Each rank collects a share of a piece, adds it up in
/// the ranks' order, and hands it out. Open MPI's own non-blocking sum would send whole buffers up
/// and down a tree, and allocate as much again each time.
class Sums {
 public:
  Sums(MPI_Comm channel, int index, int count);

  void add(std::span<float> values);
  bool done() const { return pieces_.empty(); }
  size_t pieces_left() const { return pieces_.size(); }
  /// Does all that needs no waiting, and gives MPI's status.
  int advance();

 private:
  enum class Stage : uint8_t { waiting, collecting, handing_out };

  int collect(std::span<float> piece);
  int hand_out(std::span<float> piece);

  MPI_Comm channel_;
  int index_;
  int count_;
  std::deque<std::span<float>> pieces_;
  Stage stage_ = Stage::waiting;  ///< of the first piece
  MPI_Request request_ = MPI_REQUEST_NULL;

  // By rank: its share of the piece, and where its part of this rank's share lies in `parts_`.
  std::vector<int> sizes_;
  std::vector<int> starts_;
  std::vector<int> part_sizes_;
  std::vector<int> part_starts_;
  std::vector<float> parts_;
};

}  // namespace rectifier::cluster
