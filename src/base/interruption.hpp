#pragma once

#include <exception>
#include <functional>
#include <utility>

namespace supple {

/// While one lives, long work on this thread can be stopped wherever it calls `check_in`.
class Interruptible {
 public:
  /// It is no `Error`, so that nothing on the way takes it for the model's fault.
  struct Stop {
    std::exception_ptr reason;
  };

  /// `check` throws the reason to stop.
  explicit Interruptible(std::function<void()> check)
      : check_(std::move(check)), outer_(std::exchange(current_, this)) {}
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;
  ~Interruptible() { current_ = outer_; }

  /// Cheap enough to call for each node. May throw `Stop`.
  static void check_in() {
    constexpr unsigned calls_between_checks = 64;
    if (current_ == nullptr || ++current_->calls_ % calls_between_checks != 0) return;
    try {
      current_->check_();
    } catch (...) {
      throw Stop{std::current_exception()};  // NOLINT(bugprone-std-exception-baseclass)
    }
  }

 private:
  static inline thread_local Interruptible* current_ = nullptr;

  std::function<void()> check_;
  Interruptible* outer_;
  unsigned calls_ = 0;
};

}  // namespace supple
