// What the stand-ins for drivers and libraries have in common.
#pragma once

#include <unistd.h>

#include <cerrno>
#include <fstream>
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
};

inline std::vector<NvidiaDevice> nvidia_devices() {
  std::vector<NvidiaDevice> devices;
  std::ifstream file(lab_file("nvidia-devices"));
  for (NvidiaDevice each; file >> each.address >> each.mig_mode >> each.uuid >> each.memory >> each.node >>
                          each.gpu_instance >> each.compute_instance;) {
    devices.push_back(each);
  }
  return devices;
}
