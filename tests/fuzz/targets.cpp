#include "targets.hpp"

#include "../unit/driven_core.hpp"
#include "../unit/hosts.hpp"
#include "cdi/spec.hpp"
#include "confine/filter.hpp"
#include "faults/examination.hpp"
#include "hardware/kernel_log.hpp"
#include "hooks/oci.hpp"
#include "hooks/passed_nodes.hpp"
#include "hooks/rewrite.hpp"
#include "inventory/access.hpp"
#include "inventory/store.hpp"
#include "leases/file_format.hpp"
#include "leases/ledger.hpp"
#include "schedulers/allocation.hpp"
#include "schedulers/slurm/gres.hpp"
#include "service/rights.hpp"
#include "sys/json_fields.hpp"
#include "sys/yaml.hpp"

namespace gpuslot::testing {
namespace {

void expect(bool holds, const std::string& what) {
  if (!holds) throw std::logic_error(what);
}

/// Whatever setup is given, the hook can read its inventory and an engine can load its spec.
void check_setup(const Config& config, const HostFiles& host) {
  const Inventory inventory = compile(config, host, {}).inventory;
  const std::string stored = inventory_text(inventory);
  expect(error_of([&] { parse_inventory(stored); }).empty(), "the inventory does not read back");
  if (without_vfio(inventory).slots.empty()) return;
  Strings problems;
  const std::string error = error_of([&] {
    problems = validate_spec(cdi_spec(inventory, {"/hook", "/profile"}), [](const auto&) { return true; }).problems;
  });
  expect(error.empty() && problems.empty(), error + join(problems, "; "));
}

/// The pieces between NULs take the place of these files, in turn.
CapturedFiles with_files(CapturedFiles host, const Strings& paths, const std::string& input) {
  const Strings pieces = split(input, '\0');
  for (std::size_t index = 0; index < std::min(pieces.size(), paths.size()); ++index) {
    host.files[paths[index]] = pieces[index];
  }
  return host;
}

const CapturedFiles& amd_host() {
  static const CapturedFiles host =
      host_with(cards(2, [](Card& card, unsigned index) { card.partitions = 1 + index; }));
  return host;
}

const Inventory& amd_inventory() {
  static const Inventory inventory = compile({}, amd_host(), {}).inventory;
  return inventory;
}

void config(const std::string& input) { check_setup(parse_config(input, "config.yaml"), amd_host()); }

void sysfs(const std::string& input) {
  const std::string card = directory_of({"0000:01:00.0"});
  check_setup(
      {}, with_files(amd_host(),
                     {kfd_node(1), kfd_node(3), card + "/product_name", card + "/vendor", card + "/drm/renderD128/dev"},
                     input));
}

void nvidia(const std::string& input) {
  const std::string first = "/proc/driver/nvidia/gpus/0000:01:00.0/information";
  CapturedFiles host = amd_host();
  host.files.insert(
      {{first, "Device Minor: 0"}, {"/proc/devices", "237 nvidia-caps"}, {"/lib", ""}, {"/dev/more", "9:9"}});
  const CapturedFiles changed = with_files(host, {"/etc/cdi/nvidia.yaml", first, "/proc/devices"}, input);
  check_setup({}, changed);
  expect(compile({}, changed, {}).inventory.find({GpuId::parse("02:00.0").value()}).size() == 2,
         "another card was lost");
}

void cdi(const std::string& input) {
  validate_spec(parse_yaml(input), [](const auto&) { return false; });
}

void lease(const std::string& input) {
  Lease parsed;
  try {
    parsed = parse_lease(input).value_or(Lease{});
  } catch (const Json::exception&) {
    return;  // the table counts it as damaged
  }
  if (parsed.id.empty()) return;
  held_gpus(amd_inventory(), parsed);
  expect(lease_text(parse_lease(lease_text(parsed)).value()) == lease_text(parsed), "a lease does not read back");
}

void container(const std::string& input) {
  error_of([&] { ContainerState::parse(input); });
  if (may_pass_gpu_nodes(input)) call_for_nodes(amd_inventory(), PassedNodes::parse(input));
  if (!Json::accept(input) || !asks_for_gpus(input)) return;
  Json json = parse_hook_json(input, "input");
  if (ContainerConfig::parse(json).requests.empty()) return;
  Acquired held{amd_inventory(), {0}, {.id = "id", .needs = {{"any"}}}};
  held.lease.held = holding_of(amd_inventory(), {0});
  try {
    rewrite_for_lease(json, ContainerConfig::parse(json), held, {});
    rewrite_limits(json, {{0}, 1 << 30});
  } catch (const Json::exception&) {
    return;  // the container does not start
  }
  const auto after = ContainerConfig::parse(parse_hook_json(dump_json(json), "output"));
  expect(after.requests == Strings{"0000:01:00.0"} && after.may_open({226, 128}), "the rewrite is not the lease");
}

void fence(const std::string& input) { rule_changes(input, {{{226, 128}}}); }

/// What the service passes on to its core, of a request that a member may make.
void pass_on(const Request& message, const Peer& member, DrivenCore& host) {
  Core& core = host.core;
  if (const auto* ask = std::get_if<request::Ask>(&message)) {
    LeaseRequest request = lease_request_of(member, *ask, host.now);
    request.holder.processes = {member.process, ask->is_run ? std::optional(member.process) : std::nullopt};
    const Lease* named = core.lease(ask->named_job);
    if (named != nullptr && named->holder.uid == member.uid && named->id != ask->id) request.jobs_around = {named->id};
    core.ask(request);
  }
  if (const auto* finish = std::get_if<request::Finish>(&message))
    core.finish(finish->id, finish->exit_code, finish->has_leftovers);
  if (const auto* give_up = std::get_if<request::GiveUp>(&message)) {
    core.leave(give_up->asked.id);
    core.give_back(give_up->asked.id);
  }
  if (const auto* cancel = std::get_if<request::Cancel>(&message)) {
    for (const auto& id : cancel->ids) core.cancel(id, member.uid);
  }
}

/// Each line is a message of one member's. Another holds slot0, and waits for it too.
void service(const std::string& input) {
  DrivenCore host(amd_inventory());
  for (const char id : {'a', 'b'}) host.ask(DrivenCore::run_request(id, 1001, "slot0"));
  const Peer member{1002, ProcessId{7}};
  for (const auto& line : split(input, '\n')) {
    error_of([&] {
      const Request message = parse_request(line);
      expect(request_text(parse_request(request_text(message))) == request_text(message),
             "a request does not read back");
      require_right(member, message, host.core);
      pass_on(message, member, host);
    });
    host.pass(std::chrono::seconds(1));
    const Lease* theirs = host.core.lease(std::string(32, 'a'));
    expect(theirs != nullptr && !theirs->termination && !theirs->result, "another user's job was ended");
    expect(host.core.waiter(std::string(32, 'b')) != nullptr, "another user's waiter has gone");
    for (const Lease& lease : host.core.leases())
      expect(&lease == theirs || !overlap(lease.held.gpus, theirs->held.gpus), "a held GPU was granted");
  }
  host.core.finish(std::string(32, 'a'), 0, false);
  host.settle();
  expect(host.core.lease(std::string(32, 'b')) != nullptr, "another user's waiter is kept waiting");
}

void gres(const std::string& input) {
  const CapturedFiles host = with_files({}, {"/etc/slurm/gres.conf", "/etc/slurm/more", "/indices"}, input);
  const std::string indices = host.read("/indices").value_or("0");
  error_of([&] { allocation_in({{"_CONDOR_AssignedGPUs", indices}}, amd_inventory(), host); });
  allocation_in({{"SLURM_JOB_GPUS", indices}, {"SLURMD_NODENAME", "n01"}}, amd_inventory(), host);
}

void stored(const std::string& input) {
  error_of([&] { parse_remembered(input); });
  const Inventory inventory = parse_inventory(input);
  shell_script(variables(inventory, resolve(inventory, {"any"}).candidates(inventory), Reach::host));
}

void kernel(const std::string& input) {
  const auto records = parse_kernel_records(input);
  for (const Vendor& vendor : vendors()) {
    const Gpu gpu{
        .id = {.pci = PciAddress::parse("03:00.0")}, .vendor = std::string(vendor.name), .sysfs = "/0000:03:00.0"};
    const bool has_its_own = std::ranges::any_of(
        records, [&](const KernelRecord& record) { return record.from_kernel && is_about(record, gpu); });
    expect(has_its_own || read_news(records, gpu).fault == nullptr, "another's record took the card out");
  }
}

void verdict(const std::string& input) {
  error_of([&] { parse_verdict(input); });
  const Verdict sent{.messages = {input}};
  expect(!parse_verdict(verdict_text(sent)).is_faulty(), "a message passed for a fault");
}

void ledger(const std::string& input) {
  for_each_entry(input, [](const LedgerEntry& entry) { expect(entry.held >= Duration(0), "a time is negative"); });
}

void text(const std::string& input) {
  parse_duration(input);
  parse_size(input);
  parse_date(input, std::chrono::days(20000));
  if (const auto cpus = parse_cpus(input)) expect(parse_cpus(format_cpus(*cpus)) == cpus, "CPUs do not read back");
  if (const auto id = GpuId::parse(input)) expect(GpuId::parse(id->str()) == id, "an address does not read back");
  expect(printable(input).find_first_of("\x1b\n\r") == std::string::npos, "a control character got through");
  resolve(amd_inventory(), split(input, ' '));
}

}  // namespace

const std::map<std::string, std::function<void(const std::string&)>>& fuzz_targets() {
  const auto refusing = [](void (*target)(const std::string&)) {
    return [target](const std::string& input) { error_of([&] { target(input); }); };
  };
  // An odd vendor file may cost its GPU, and never the whole setup.
  static const std::map<std::string, std::function<void(const std::string&)>> targets{
      {"cdi", refusing(cdi)},

      {"config", refusing(config)},
      {"container", refusing(container)},
      {"fence", refusing(fence)},
      {"gres", refusing(gres)},
      {"lease", refusing(lease)},
      {"nvidia", nvidia},
      {"stored", refusing(stored)},
      {"sysfs", sysfs},
      {"text", refusing(text)},
      {"kernel", kernel},
      {"verdict", refusing(verdict)},
      {"service", service},
      {"ledger", ledger}};
  return targets;
}

}  // namespace gpuslot::testing
