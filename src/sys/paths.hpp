// Where gpuslot keeps things. docs/architecture.md describes each file.
#pragma once

#include <string>

namespace gpuslot::paths {

constexpr const char* group = "gpuslot";
constexpr const char* config = "/etc/gpuslot/config.yaml";

constexpr const char* run = "/run/gpuslot";
constexpr const char* inventory = "/run/gpuslot/inventory.json";
constexpr const char* live_marks = "/run/gpuslot/marks.json";
constexpr const char* drained = "/run/gpuslot/drained.json";
constexpr const char* graphics_use = "/run/gpuslot/graphics-use.json";
constexpr const char* idle_memory = "/run/gpuslot/idle-memory.json";
constexpr const char* kernel_records = "/run/gpuslot/kernel-records.json";
constexpr const char* live_probes = "/run/gpuslot/probes.json";
constexpr const char* probe_lock = "/run/gpuslot/probe.lock";
constexpr const char* last_holders = "/run/gpuslot/last-holders";
constexpr const char* operator_lock = "/run/gpuslot/operator.lock";
constexpr const char* log_lock = "/run/gpuslot/log.lock";
constexpr const char* news_lock = "/run/gpuslot/news.lock";
constexpr const char* service_socket = "/run/gpuslot/service.sock";
constexpr const char* service_lock = "/run/gpuslot/service.lock";
constexpr const char* service_claim = "/run/gpuslot/service.claim";
constexpr const char* service_process = "/run/gpuslot/service.json";
constexpr const char* service_output = "/run/gpuslot/service.log";
constexpr const char* leases = "/run/gpuslot/leases";
constexpr const char* queue = "/run/gpuslot/queue";
constexpr const char* served = "/run/gpuslot/served.json";
constexpr const char* spare_ledger = "/run/gpuslot/jobs.tsv";
constexpr const char* trespass = "/run/gpuslot/trespass";
constexpr const char* foreign_use = "/run/gpuslot/foreign-use.json";
constexpr const char* notices = "/run/gpuslot/notices";
constexpr const char* work = "/run/gpuslot/work";
constexpr const char* twins = "/run/gpuslot/twins";
/// A BPF file system with the guard's link and map, and a device node that nothing but the guard refuses.
constexpr const char* guard = "/run/gpuslot/guard";
constexpr const char* guard_link = "/run/gpuslot/guard/link";
constexpr const char* guard_map = "/run/gpuslot/guard/admitted";
constexpr const char* guard_canary = "/run/gpuslot/guard-canary";
constexpr const char* guard_exceptions = "/run/gpuslot/guard-exceptions.json";
constexpr const char* hook_directory = "/run/gpuslot/hooks.d";
constexpr const char* podman_drop_in = "/etc/containers/containers.conf.d/zz-gpuslot.conf";
constexpr const char* cdi_spec = "/run/cdi/gpuslot.json";
constexpr const char* cdi_link = "/etc/cdi/gpuslot.json";

constexpr const char* state = "/var/lib/gpuslot";
constexpr const char* numbers = "/var/lib/gpuslot/numbers.json";
constexpr const char* last_good_config = "/var/lib/gpuslot/last-good-config.yaml";
constexpr const char* marks = "/var/lib/gpuslot/marks.json";
constexpr const char* probes = "/var/lib/gpuslot/probes.json";
constexpr const char* recoveries = "/var/lib/gpuslot/recoveries.json";
constexpr const char* history = "/var/lib/gpuslot/history.jsonl";
constexpr const char* ledger = "/var/lib/gpuslot/jobs.tsv";
constexpr const char* old_history = "/var/lib/gpuslot/history.old.jsonl";

constexpr const char* cgroups = "/sys/fs/cgroup";
/// The prefix of the name of a job's cgroup.
constexpr const char* job_cgroup = "gpuslot-job-";

/// The file of variables in a container's /dev, which the container's /etc/profile.d/gpuslot.sh sources.
constexpr const char* container_variables = "gpuslot.env";
constexpr const char* container_profile = "/etc/profile.d/gpuslot.sh";
/// The installed data file that is mounted at container_profile. Its odd name stops Apptainer, which applies a CDI
/// device without its hooks and so would get every GPU with no lease. Apptainer reads a mount as a list with commas,
/// and fails because neither part of this name is a file.
constexpr const char* host_profile = "profile,Apptainer-needs-gpuslot-run.sh";

/// Returns the path of a device node's twin: /dev/dri/card1 has /run/gpuslot/twins/card1. A twin has mode 0666, so that
/// a rootless container can open it.
inline std::string twin_of(const std::string& node) { return twins + node.substr(node.rfind('/')); }

}  // namespace gpuslot::paths
