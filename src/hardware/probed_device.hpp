// The calls that built-in probes make on a driver's node, and the test pattern that they give a card.
#pragma once

#include <drm/drm.h>
#include <sys/ioctl.h>

#include "hardware/card_probe.hpp"
#include "sys/fd.hpp"

namespace gpuslot {

/// The size of a probe's buffer: a multiple of every card's page size, and quick to read even through an uncached
/// mapping.
constexpr std::size_t probe_buffer_size = 256 << 10;
/// The free memory that a probe needs. With less, a new buffer could push a holder's data out of the card's memory.
constexpr std::uint64_t probe_headroom = 16 << 20;

using ProbeData = std::vector<std::uint32_t>;

/// Returns random data to fill a buffer with. The data is new each time, so that what an earlier probe has left in the
/// card's memory cannot pass for it.
ProbeData random_probe_data();

/// Ends the probe with the outcome that this errno stands for.
[[noreturn]] void fail_probe_call(std::string_view operation, std::string_view path, int number = errno);

/// An open device node or shared buffer. Any call that fails ends the probe by throwing, except for try_call.
class ProbedDevice {
 public:
  explicit ProbedDevice(const std::string& path);
  ProbedDevice(Fd file, std::string path) : file_(std::move(file)), path_(std::move(path)) {}

  [[nodiscard]] const Fd& file() const { return file_; }
  [[nodiscard]] const std::string& path() const { return path_; }

  /// Makes an ioctl, and returns its errno or 0. An interrupted call is made again, as DRM drivers expect.
  int try_call(unsigned long request, void* arguments) const;
  void call(unsigned long request, void* arguments, std::string_view operation) const;

  /// Returns the driver's name. This function and those below it are only for DRM and accel nodes.
  [[nodiscard]] std::string driver_name() const;
  /// Exports the buffer as a dma-buf.
  [[nodiscard]] ProbedDevice share_buffer(std::uint32_t handle) const;
  void close_buffer(std::uint32_t handle) const;

  /// These two functions map the buffer at `offset` for a single access, which waits for the driver's work on the
  /// buffer. expect_in_buffer throws if the data differs, and names `work` in the message.
  void write_buffer(std::uint64_t offset, const ProbeData& data) const;
  void expect_in_buffer(std::uint64_t offset, const ProbeData& expected, std::string_view work) const;

 private:
  Fd file_;
  std::string path_;
};

}  // namespace gpuslot
