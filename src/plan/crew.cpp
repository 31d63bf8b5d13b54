#include "plan/crew.h"

#include <cstring>
#include <utility>

namespace rectifier::plan {
namespace {

using backend::no_tensor;
using backend::Patch;

constexpr size_t alignment = 256;

std::unique_ptr<backend::Link> connect(backend::Backend& backend, const cluster::Ranks& ranks) {
  const auto broadcast = [&](std::span<std::byte> bytes) {
    const std::string firsts =
        ranks.broadcast({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
    std::memcpy(bytes.data(), firsts.data(), bytes.size());
  };
  return backend.connect({ranks.index(), ranks.count(), broadcast});
}

}  // namespace

class Crew::ExchangeKernel final : public backend::Kernel {
 public:
  ExchangeKernel(Crew& crew, const backend::Program& program, const backend::Exchange& op)
      : crew_(crew), program_(program), op_(op), rank_(crew.ranks_.index()) {
    if (const auto either = op.input != no_tensor ? op.input : op.output; either != no_tensor) {
      type_ = program.type(either);
      batched_ = program.tensors[either].batched;
    }
  }

  std::string name() const override { return "messages"; }

  size_t scratch_bytes() const override {
    const bool whole = op_.from.whole && op_.to.whole;
    const Range most{0, !batched_ ? 1 : whole ? program_.whole_batch : program_.batch};
    size_t total = 0;
    for (int peer = 0; peer < crew_.ranks_.count(); ++peer) {
      if (!travels(peer)) continue;
      for (const Range channels : {channels_passed(rank_, peer), channels_passed(peer, rank_)}) {
        total += round_up(bytes({.images = most, .channels = channels}), alignment);
      }
    }
    return total;
  }

  void run(const backend::Frame& frame, const backend::Batch& /*batch*/) override {
    auto* room = static_cast<std::byte*>(frame.scratch);
    const auto in_scratch = [&](Patch patch) {
      patch.first = std::exchange(room, room + round_up(bytes(patch), alignment));
      patch.stride = patch.channels.size();
      return patch;
    };
    sends_.clear();
    receives_.clear();
    parts_.clear();
    for (int peer = 0; peer < crew_.ranks_.count(); ++peer) {
      if (Patch out = passed(rank_, peer); bytes(out) > 0) {
        out = in_input(out, frame);
        if (!travels(peer)) {
          parts_.push_back(out);
          continue;
        }
        if (out.stride != out.channels.size()) {
          const Patch strided = std::exchange(out, in_scratch(out));
          crew_.backend_.assemble(type_, op_.pixels, out, {&strided, 1});
        }
        sends_.push_back({peer, out.first, bytes(out)});
        if (peer != rank_) crew_.bytes_sent_ += static_cast<int64_t>(bytes(out));
      }
      if (const Patch in = passed(peer, rank_); bytes(in) > 0) {
        receives_.push_back({peer, parts_.emplace_back(in_scratch(in)).first, bytes(in)});
      }
    }
    if (!sends_.empty() || !receives_.empty()) crew_.link_.exchange(sends_, receives_);
    if (op_.output == no_tensor) return;
    // A GPU also computes the images that a short batch lacks, so they must be zero.
    const int first = images_of(op_.to, rank_).begin;
    const Range images{first, first + (batched_ ? program_.capacity(op_.output) : 1)};
    const Range stored = op_.to.stored[rank_];
    crew_.backend_.assemble(type_, op_.pixels,
                            {frame.at(op_.output), stored.size(), images, stored}, parts_);
  }

 private:
  /// A lone rank sends to itself, so that one GPU can try the link.
  bool travels(int peer) const { return peer != rank_ || crew_.ranks_.count() == 1; }

  Range images_of(const backend::Holding& holding, int rank) const {
    if (!batched_) return {0, 1};
    return holding.whole ? Range{0, crew_.images_.back().end} : crew_.images_[rank];
  }

  Range channels_passed(int from, int to) const {
    return overlap(op_.from.channels[from], op_.to.channels[to]);
  }

  /// Without its memory.
  Patch passed(int from, int to) const {
    return {.images = overlap(images_of(op_.from, from), images_of(op_.to, to)),
            .channels = channels_passed(from, to)};
  }

  Patch in_input(Patch patch, const backend::Frame& frame) const {
    const Range stored = op_.from.stored[rank_];
    const int64_t row = (patch.images.begin - images_of(op_.from, rank_).begin) * op_.pixels;
    patch.stride = stored.size();
    patch.first = frame.at<std::byte>(op_.input) +
                  (row * patch.stride + patch.channels.begin - stored.begin) * size_of(type_);
    return patch;
  }

  size_t bytes(const Patch& patch) const {
    return patch.images.size() * op_.pixels * patch.channels.size() * size_of(type_);
  }

  Crew& crew_;
  const backend::Program& program_;
  const backend::Exchange& op_;
  int rank_;
  ElementType type_ = ElementType::f32;
  bool batched_ = true;
  std::vector<backend::Message> sends_;
  std::vector<backend::Message> receives_;
  std::vector<Patch> parts_;  ///< in the ranks' order, which fixes that of the sum
};

class Crew::SumKernel final : public backend::Kernel {
 public:
  SumKernel(Crew& crew, const backend::Program& program, const backend::SumGradients& op)
      : crew_(crew), op_(op), last_count_(program.tensors[op.gradients.back()].elements) {}

  std::string name() const override { return "all-reduce, beside what follows"; }

  void run(const backend::Frame& frame, const backend::Batch& /*batch*/) override {
    if (!crew_.last_) return;
    auto* first = frame.at<float>(op_.gradients.front());
    const int64_t count = frame.at<float>(op_.gradients.back()) - first + last_count_;
    crew_.link_.start_sum(first, count);
    const int64_t ranks = crew_.ranks_.count();
    crew_.bytes_sent_ += count * int64_t{sizeof(float)} * 2 * (ranks - 1) / ranks;
  }

 private:
  Crew& crew_;
  const backend::SumGradients& op_;
  int64_t last_count_;
};

Crew::Crew(backend::Backend& backend, const cluster::Ranks& ranks)
    : backend_(backend),
      ranks_(ranks),
      device_link_(connect(backend, ranks)),
      link_(device_link_ ? *device_link_ : ranks.link()) {}

/// An error may leave sums under way in memory that is about to be freed.
Crew::~Crew() {
  try {
    if (!device_link_) link_.finish_sums();
  } catch (const Error&) {
    return;  // The link has stopped for good.
  }
}

std::unique_ptr<backend::Kernel> Crew::make_kernel(const backend::Program& program,
                                                   const backend::Operation& operation) {
  if (const auto* op = std::get_if<backend::Exchange>(&operation)) {
    return std::make_unique<ExchangeKernel>(*this, program, *op);
  }
  const auto* op = std::get_if<backend::SumGradients>(&operation);
  return op == nullptr ? nullptr : std::make_unique<SumKernel>(*this, program, *op);
}

void Crew::begin_turn(std::vector<Range> images, bool last) {
  images_ = std::move(images);
  last_ = last;
}

}  // namespace rectifier::plan
