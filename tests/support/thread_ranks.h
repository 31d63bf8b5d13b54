#pragma once

#include <condition_variable>
#include <cstring>
#include <deque>
#include <exception>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <thread>
#include <vector>

#include "cluster/ranks.h"

namespace rectifier::test {

/// Ranks that are threads of the test.
class ThreadTransport final : public cluster::Transport {
 public:
  struct Post {
    std::mutex mutex;
    std::condition_variable changed;
    std::map<std::pair<int, int>, std::deque<std::string>> letters;  // by sender and receiver
    std::optional<cluster::Failure> failure;
  };

  ThreadTransport(Post& post, int index, int count) : post_(post), index_(index), count_(count) {}

  int index() const override { return index_; }
  int count() const override { return count_; }

  void check() override {
    const std::scoped_lock lock(post_.mutex);
    if (post_.failure) post_.failure->raise();
  }

  void abandon(const cluster::Failure& failure) override {
    const std::scoped_lock lock(post_.mutex);
    if (!post_.failure) post_.failure = failure;
    post_.changed.notify_all();
  }

  void exchange(std::span<const backend::Message> sends,
                std::span<const backend::Message> receives) override {
    std::unique_lock lock(post_.mutex);
    for (const auto& [peer, data, bytes] : sends) {
      post_.letters[{index_, peer}].emplace_back(static_cast<char*>(data), bytes);
    }
    post_.changed.notify_all();
    for (const auto& [peer, data, bytes] : receives) {
      auto& waiting = post_.letters[{peer, index_}];
      post_.changed.wait(lock, [&] { return !waiting.empty() || post_.failure; });
      if (waiting.empty()) post_.failure->raise();
      if (waiting.front().size() != bytes) throw std::logic_error("the ranks are out of step");
      std::memcpy(data, waiting.front().data(), bytes);
      waiting.pop_front();
    }
  }

  /// As late as it may be, so that a reader who does not wait is found out.
  void start_sum(float* values, size_t count) override { sums_.emplace_back(values, count); }

  void finish_sums() override {
    for (const std::span<float> values : std::exchange(sums_, {})) {
      std::vector<std::vector<float>> all(count_, std::vector<float>(values.size()));
      std::vector<backend::Message> sends;
      std::vector<backend::Message> receives;
      for (int peer = 0; peer < count_; ++peer) {
        sends.push_back({peer, values.data(), values.size_bytes()});
        receives.push_back({peer, all[peer].data(), values.size_bytes()});
      }
      exchange(sends, receives);
      for (size_t i = 0; i < values.size(); ++i) {
        values[i] = 0;
        for (const std::vector<float>& one : all) values[i] += one[i];
      }
    }
  }

 private:
  Post& post_;
  int index_;
  int count_;
  std::vector<std::span<float>> sums_;
};

/// Runs `job` as one job of so many ranks, and gives each one's error, or "".
inline std::vector<std::string> errors_on_ranks(
    int count, const std::function<void(const cluster::Ranks&)>& job) {
  ThreadTransport::Post post;
  std::vector<std::string> errors(count);
  std::vector<std::jthread> threads;
  for (int index = 0; index < count; ++index) {
    threads.emplace_back([&, index] {
      try {
        const cluster::Ranks ranks(std::make_unique<ThreadTransport>(post, index, count));
        ranks.together("test", [&] { job(ranks); });
      } catch (const std::exception& error) {
        errors[index] = error.what();
      }
    });
  }
  threads.clear();
  return errors;
}

inline void on_ranks(int count, const std::function<void(const cluster::Ranks&)>& job) {
  for (const std::string& error : errors_on_ranks(count, job)) {
    if (!error.empty()) throw std::runtime_error(error);
  }
}

}  // namespace rectifier::test
