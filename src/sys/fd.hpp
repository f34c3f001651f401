#pragma once

#include <unistd.h>

#include <utility>

namespace gpuslot {

/// An owned file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(long raw) : raw_(static_cast<int>(raw)) {}
  Fd(Fd&& other) noexcept : raw_(std::exchange(other.raw_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(raw_, other.raw_);
    return *this;
  }
  ~Fd() {
    if (raw_ >= 0) close(raw_);
  }

  [[nodiscard]] int get() const { return raw_; }
  explicit operator bool() const { return raw_ >= 0; }

 private:
  int raw_ = -1;
};

}  // namespace gpuslot
