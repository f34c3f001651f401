// What the stand-ins for drivers and libraries have in common.
#pragma once

#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <optional>
#include <string>
#include <vector>

/// The lab's own files are at /lab in a container.
inline std::string lab_file(const std::string& name) {
  return (access("/lab/probe", F_OK) == 0 ? "/lab/" : "/run/lab/host/lab/") + name;
}

/// By the real device cgroup.
inline bool is_denied(const std::string& node) {
  return access(lab_file("probe/" + node).c_str(), R_OK | W_OK) < 0 && errno == EPERM;
}

/// A card is dead while there is a file dead-NODE, and hangs whoever calls it while there is a file hung-NODE.
inline bool is_dead(const std::string& node) {
  while (access(lab_file("hung-" + node).c_str(), F_OK) == 0) sleep(1);
  return access(lab_file("dead-" + node).c_str(), F_OK) == 0;
}

/// A card or a MIG device.
struct NvidiaDevice {
  std::string address;
  unsigned mig_mode = 0;
  std::string uuid;
  unsigned long long memory = 0;
  std::string node;
  int gpu_instance = -1;
  int compute_instance = -1;
  std::string card_node;  ///< the same as `node` for a card

  [[nodiscard]] bool is_instance() const { return gpu_instance >= 0; }
  [[nodiscard]] bool is_out_of_reach() const { return is_denied(node) || is_denied(card_node); }
  /// The first word in the lab's file STATE-NODE, of this device or else of its card; nothing if there is neither.
  [[nodiscard]] std::optional<std::string> state(const std::string& name) const {
    for (const std::string& each : {node, card_node}) {
      std::ifstream file(lab_file(std::string(name).append("-").append(each)));
      if (!file) continue;
      std::string word;
      file >> word;
      return word;
    }
    return std::nullopt;
  }
};

/// NVIDIA's libraries are of another version than its module while there is this file.
inline bool nvidia_versions_differ() { return access(lab_file("nvidia-mismatch").c_str(), F_OK) == 0; }

/// What a function of NVIDIA's is to fail with, by the lines FUNCTION STATUS in the lab's file nvidia-errors; or 0.
inline int injected_error(const std::string& function) {
  std::ifstream file(lab_file("nvidia-errors"));
  std::string name;
  for (int status = 0; file >> name >> status;) {
    if (name == function) return status;
  }
  return 0;
}

inline std::vector<NvidiaDevice> nvidia_devices() {
  std::vector<NvidiaDevice> devices;
  std::ifstream file(lab_file("nvidia-devices"));
  for (NvidiaDevice each; file >> each.address >> each.mig_mode >> each.uuid >> each.memory >> each.node >>
                          each.gpu_instance >> each.compute_instance;) {
    each.card_node = each.is_instance() ? devices.back().card_node : each.node;  // instances follow their card
    devices.push_back(each);
  }
  return devices;
}
