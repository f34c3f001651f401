#include "health/nvml.hpp"

#include <dlfcn.h>
#include <poll.h>
#include <sys/wait.h>

#include <csignal>

#include "discovery/nvidia.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/process.hpp"

namespace gpuslot {
namespace {

constexpr int patience_ms = 10000;
constexpr std::size_t most_processes = 1024;

/// nvmlProcessInfo_v2_t. The functions of version 2 are used, since one driver changed the layout of version 3.
struct ProcessInfo {
  unsigned pid;
  unsigned long long memory;
  unsigned gpu_instance;
  unsigned compute_instance;
};
using ListProcesses = int(void* device, unsigned* count, ProcessInfo* processes);
using FindDevice = int(const char* name, void** device);

class Library {
 public:
  Library() : handle_(dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL)) {
    if (handle_ == nullptr) throw Error("libnvidia-ml.so.1 cannot be loaded");
    call<int()>("nvmlInit_v2");
  }

  template <typename Signature, typename... Arguments>
  void call(const char* name, Arguments... arguments) const {
    auto* function = reinterpret_cast<Signature*>(dlsym(handle_, name));
    if (function == nullptr) throw Error(std::string("the driver is too old to have ") + name);
    if (const int code = function(arguments...); code != 0) {
      throw Error(std::string(name) + " failed with " + std::to_string(code));
    }
  }

  [[nodiscard]] std::vector<ProcessInfo> processes(const char* function, const Gpu& gpu) const {
    void* device = nullptr;
    if (gpu.id.partition) {  // only root may ask a split card as a whole
      call<FindDevice>("nvmlDeviceGetHandleByUUID", gpu.partition_uuid.c_str(), &device);
    } else {
      call<FindDevice>("nvmlDeviceGetHandleByPciBusId_v2", gpu.id.str().c_str(), &device);
    }
    std::vector<ProcessInfo> found(most_processes);
    unsigned count = most_processes;
    call<ListProcesses>(function, device, &count, found.data());
    found.resize(std::min<std::size_t>(count, most_processes));
    return found;
  }

 private:
  void* handle_;
};

/// Lines of "GPU PID compute", "GPU PID BYTES" for graphics, "GPU 0 asked" and "0 0 ERROR".
void report(const Inventory& inventory, const Selection& gpus, int output) {
  const auto say = [&](std::size_t gpu, unsigned pid, const std::string& what) {
    write_all(output, std::to_string(gpu) + " " + std::to_string(pid) + " " + what + "\n", "the pipe");
  };
  std::optional<Library> library;
  for (const std::size_t index : gpus) {
    try {
      if (!library) library.emplace();
      const Gpu& gpu = inventory.gpus[index];
      for (const ProcessInfo& each : library->processes("nvmlDeviceGetComputeRunningProcesses_v2", gpu)) {
        say(index, each.pid, "compute");
      }
      say(index, 0, "asked");
      if (gpu.id.partition) continue;
      for (const ProcessInfo& each : library->processes("nvmlDeviceGetGraphicsRunningProcesses_v2", gpu)) {
        if (each.memory != ~0ULL) say(index, each.pid, std::to_string(each.memory));
      }
    } catch (const Error& error) {
      say(index, 0, error.what());
      if (!library) return;
    }
  }
}

std::string run_child(const Inventory& inventory, const Selection& gpus, Sightings& sightings) {
  Pipe pipe;
  const pid_t child = check(fork(), "fork");
  if (child == 0) {
    // One that hangs must keep no lock and no pipe of ours open.
    dup2(pipe.writer.get(), STDIN_FILENO);
    close_range(STDIN_FILENO + 1, ~0U, 0);
    _exit(report_errors([&] {
      report(inventory, gpus, STDIN_FILENO);
      return 0;
    }));
  }
  pipe.writer = Fd();
  std::string text;
  const Duration deadline = uptime() + Duration(patience_ms);
  std::array<char, 4096> buffer;
  for (pollfd entry{pipe.reader.get(), POLLIN, 0};;) {
    if (poll(&entry, 1, static_cast<int>(std::max<std::int64_t>((deadline - uptime()).count(), 0))) == 0) {
      kill(child, SIGKILL);
      sightings.error = "it did not answer in " + format_duration(Duration(patience_ms));
      break;
    }
    const ssize_t length = read(entry.fd, buffer.data(), buffer.size());
    if (length <= 0) break;
    text.append(buffer.data(), static_cast<std::size_t>(length));
  }
  const Fd pidfd = open_pidfd(child);
  pollfd ended{pidfd.get(), POLLIN, 0};
  poll(&ended, 1, 1000);  // one that is stuck in the kernel is left behind
  waitpid(child, nullptr, WNOHANG);
  return text;
}

}  // namespace

Sightings ask_nvml(const Inventory& inventory) {
  Sightings sightings;
  Selection gpus = inventory.offered();
  // Nothing uses a card that sleeps, and asking would wake it.
  std::erase_if(gpus, [&](std::size_t index) {
    const Gpu& gpu = inventory.gpus[index];
    return !nvidia::is_compute_gpu(gpu) || read_attribute(gpu.sysfs + "/power/runtime_status") == "suspended";
  });
  if (gpus.empty() || !inventory.settings.health.foreign) return sightings;
  for (const auto& line : split(run_child(inventory, gpus, sightings), '\n')) {
    const Strings words = split(line, ' ');
    if (words.size() < 3) continue;
    const auto gpu = parse_number<std::size_t>(words[0]).value_or(0);
    const auto pid = parse_number<pid_t>(words[1]).value_or(0);
    const auto bytes = parse_number<std::uint64_t>(words[2]);
    if (words[2] == "asked") {
      sightings.asked.push_back(gpu);
    } else if (words[2] == "compute") {
      if (pid > 0) sightings.uses.push_back({gpu, pid, compute_context});
    } else if (!bytes) {
      sightings.error = line.substr(words[0].size() + words[1].size() + 2);
    } else if (*bytes >= inventory.settings.health.foreign_memory && is_no_display_server(pid)) {
      sightings.uses.push_back({gpu, pid, memory_text(*bytes)});
    }
  }
  return sightings;
}

}  // namespace gpuslot
