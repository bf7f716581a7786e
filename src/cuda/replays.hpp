#pragma once

#include <algorithm>
#include <map>

#include "cuda/graph.hpp"

namespace supple::cuda {

/// What all the scripts with one key share in one context.
struct Replay {
  Memory arguments;              ///< On the GPU.
  std::vector<Digest> contents;  ///< Of each passage there.
  Graph graph;                   ///< None until the key returns.
  Run run;                       ///< That the graph holds.
  bool is_refused = false;       ///< Whether a graph could not be built.
  std::uint64_t last_use = 0;
};

/// The replays of one program in one context. When it is full, the one unused for longest goes.
class Replays final : public runtime::Recording {
 public:
  static Replays& of(runtime::Frame& frame) {
    constexpr std::size_t spare = 64;
    if (!frame.recording)
      frame.recording = std::make_unique<Replays>(2 * frame.program->regions.size() + spare);
    return static_cast<Replays&>(*frame.recording);
  }

  explicit Replays(std::size_t capacity) : capacity_(capacity) {}

  /// Also tells whether the key has come before.
  std::pair<Replay*, bool> find(Digest key) {
    const auto [entry, is_new] = replays_.try_emplace(key);
    entry->second.last_use = ++uses_;
    if (replays_.size() > capacity_)
      replays_.erase(
          std::ranges::min_element(replays_, {}, [](const auto& other) { return other.second.last_use; }));
    return {&entry->second, !is_new};
  }

 private:
  std::size_t capacity_;
  std::map<Digest, Replay> replays_;
  std::uint64_t uses_ = 0;
};

}  // namespace supple::cuda
