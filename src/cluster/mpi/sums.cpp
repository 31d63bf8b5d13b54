#include "cluster/mpi/sums.h"

#include <algorithm>
#include <functional>

#include "base/range.h"

namespace rectifier::cluster {
namespace {

/// In numbers. A share stays in the cache, and is still worth a message.
constexpr size_t share_size = size_t{1} << 18;
/// Up to here the time goes on latency, where MPI's tree wins.
constexpr size_t small_piece = 1024;

}  // namespace

Sums::Sums(MPI_Comm channel, int index, int count)
    : channel_(channel),
      index_(index),
      count_(count),
      sizes_(count),
      starts_(count),
      part_sizes_(count),
      part_starts_(count) {}

void Sums::add(std::span<float> values) {
  while (!values.empty()) {
    pieces_.push_back(values.first(std::min(values.size(), share_size * count_)));
    values = values.subspan(pieces_.back().size());
  }
}

int Sums::advance() {
  int status = MPI_SUCCESS;
  while (!done() && status == MPI_SUCCESS) {
    int finished = 0;
    status = MPI_Test(&request_, &finished, MPI_STATUS_IGNORE);
    if (finished == 0 || status != MPI_SUCCESS) break;
    if (stage_ == Stage::handing_out) {
      pieces_.pop_front();
      stage_ = Stage::waiting;
    } else {
      status = stage_ == Stage::waiting ? collect(pieces_.front()) : hand_out(pieces_.front());
    }
  }
  return status;
}

int Sums::collect(std::span<float> piece) {
  const auto size = static_cast<int>(piece.size());
  if (piece.size() <= small_piece) {
    stage_ = Stage::handing_out;
    return MPI_Iallreduce(MPI_IN_PLACE, piece.data(), size, MPI_FLOAT, MPI_SUM, channel_,
                          &request_);
  }
  const std::vector<Range> shares = cut_evenly(size, count_);
  for (int rank = 0; rank < count_; ++rank) {
    sizes_[rank] = shares[rank].size();
    starts_[rank] = shares[rank].begin;
    part_sizes_[rank] = shares[index_].size();
    part_starts_[rank] = rank * shares[index_].size();
  }
  parts_.resize(share_size * count_);
  stage_ = Stage::collecting;
  return MPI_Ialltoallv(piece.data(), sizes_.data(), starts_.data(), MPI_FLOAT, parts_.data(),
                        part_sizes_.data(), part_starts_.data(), MPI_FLOAT, channel_, &request_);
}

int Sums::hand_out(std::span<float> piece) {
  const std::span<float> share = piece.subspan(starts_[index_], sizes_[index_]);
  const float* so_far = parts_.data();
  for (int rank = 1; rank < count_; ++rank) {
    std::transform(so_far, so_far + share.size(), parts_.data() + part_starts_[rank], share.data(),
                   std::plus());
    so_far = share.data();
  }
  stage_ = Stage::handing_out;
  return MPI_Iallgatherv(MPI_IN_PLACE, 0, MPI_FLOAT, piece.data(), sizes_.data(), starts_.data(),
                         MPI_FLOAT, channel_, &request_);
}

}  // namespace rectifier::cluster
