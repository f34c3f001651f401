#include "jobs.hpp"

#include <poll.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>

#include "client/service_process.hpp"
#include "faults/marking.hpp"
#include "inventory/host_variables.hpp"
#include "inventory/store.hpp"
#include "observe/card_work.hpp"
#include "observe/readings.hpp"
#include "setup/directories.hpp"
#include "setup/host.hpp"
#include "setup/podman.hpp"
#include "sys/clock.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/process.hpp"
#include "sys/users.hpp"
#include "verify/judge.hpp"
#include "work.hpp"

namespace gpuslot::suite {
namespace {

constexpr const char* holders_file = "/tmp/holder";
constexpr const char* pid_is_hidden = "the driver does not name a process by its pid in this container";
constexpr Duration time_to_measure = std::chrono::seconds(18);

std::string gpuslot_program() { return fmt::format("{}/bin/gpuslot", sandbox_prefix); }
std::string helper(const char* name) { return fmt::format("{}/libexec/gpuslot/{}", sandbox_prefix, name); }

Strings operator+(Strings first, const Strings& rest) {
  first.insert(first.end(), rest.begin(), rest.end());
  return first;
}

ChildResult run(const Strings& command, const Environment& variables = {}) {
  return start(command, variables).finish(step_deadline());
}

bool exited_with(const ChildResult& result, Exit code) {
  return result.status == W_EXITCODE(static_cast<int>(code), 0);
}

bool until(const std::function<bool()>& condition, Duration deadline = step_deadline()) {
  for (; !condition(); poll(nullptr, 0, 50)) {
    if (uptime() > deadline) return false;
  }
  return true;
}

/// From among the command's warnings.
Json json_in(const ChildResult& result) {
  const std::size_t first = result.output.find("{\n");
  const std::size_t last = result.output.rfind("\n}");
  if (first == std::string::npos || last == std::string::npos) throw Error(describe_end(result));
  return parse_json(result.output.substr(first, last + 2 - first), "gpuslot's output");
}

Inspection inspection_in(const ChildResult& result) {
  return parse_inspection(result.output).value_or(Inspection{.error = describe_end(result)});
}

Conclusion conclusion_of(const Judgement& judgement) {
  if (judgement.result == Result::not_applicable) return {Outcome::not_run, "no variable selects such a GPU"};
  if (judgement.result == Result::passed) return {Outcome::passed, judgement.detail};
  return {judgement.result == Result::failed ? Outcome::failed : Outcome::not_run, judgement.detail};
}

/// A process that has its GPU until it is released.
class GpuHolder {
 public:
  explicit GpuHolder(const Strings& command, const Environment& variables = {})
      : child_(start(command + Strings{holders_file}, variables)) {}
  GpuHolder(const GpuHolder&) = delete;
  GpuHolder& operator=(const GpuHolder&) = delete;
  ~GpuHolder() {
    attempt("release a GPU", [&] { release(); });
  }

  /// Nothing if it has ended, or hangs, before it got that far.
  [[nodiscard]] static std::optional<pid_t> await_pid() {
    until([] {
      siginfo_t ended{};
      waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT);
      return exists(holders_file) || ended.si_pid != 0;
    });
    return parse_number<pid_t>(read_attribute(holders_file).value_or(""));
  }

  const ChildResult& release() {
    const bool was_ready = unlink(holders_file) == 0;
    if (!result_) result_ = child_.finish(was_ready ? step_deadline() : uptime());
    return *result_;
  }

 private:
  Child child_;
  std::optional<ChildResult> result_;
};

/// The checks of one GPU. Each throws to fail.
class SlotChecks {
 public:
  SlotChecks(const Inventory& inventory, const Slot& slot)
      : inventory_(inventory), slot_(slot), gpu_(inventory.gpus[slot.gpus.front()]), judge_(inventory, slot.gpus) {}

  [[nodiscard]] Conclusion probe() const { return judge_work(run(probe_command(), variables())); }

  [[nodiscard]] Conclusion work() const { return judge_work(run(job("30s") + probe_command())); }

  [[nodiscard]] Conclusion runtime() const {
    return conclusion_of(judge_.selects(inspection_in(run(job("30s") + inspect_command_for(judge_.vendor_names())))));
  }

  [[nodiscard]] Conclusion contention() const {
    GpuHolder first(job("30s") + Strings{helper("gpuslot-suite"), "work", gpu_.id.str()});
    if (!GpuHolder::await_pid()) return judge_work(first.release());
    expect_refusal("a job holds");
    Child second = start(job("3m") + probe_command());
    Json seen;
    const bool waits = until([&] { return (seen = status())["waiting"].size() == 1; });
    const ChildResult& first_end = first.release();
    const ChildResult second_end = second.finish(step_deadline());
    if (!waits) throw Error("the second job did not wait: " + describe_end(second_end));
    if (const Json& slot = own_part(seen); slot.at("state") != "leased" || !slot.at("trespassers").empty())
      throw Error(
          fmt::format("the first job's own work was taken for foreign use; the slot was {}", slot.at("state").dump()));
    if (first_end.status != 0) throw Error("the first job: " + describe_end(first_end));
    if (judge_work(second_end).outcome != Outcome::passed) throw Error("the second job: " + describe_end(second_end));
    return {Outcome::passed, "the second job waited, and worked when the first had ended"};
  }

  [[nodiscard]] Conclusion foreign_use() const {
    if (!gpu_.host_index) return {Outcome::not_run, "gpuslot does not look for compute work on such a GPU"};
    GpuHolder foreign({helper("gpuslot-suite"), "occupy", gpu_.id.str()}, variables());
    const auto pid = GpuHolder::await_pid();
    if (!pid) return judge_work(foreign.release());
    const auto is_seen = [&] { return contains(own_part(status()).at("foreign_pids"), Json(*pid)); };
    if (!until(is_seen, uptime() + std::chrono::seconds(5))) {
      if (in_first_pid_namespace() || is_listed(*pid)) throw Error("a process that uses it with no lease is not seen");
      return {Outcome::not_run, pid_is_hidden};
    }
    expect_refusal("a process with no lease uses");
    foreign.release();
    if (const ChildResult after = run(job("30s") + Strings{"true"}); after.status != 0)
      throw Error("it stayed closed after the foreign process had left: " + describe_end(after));
    return {Outcome::passed, "a process with no lease was seen, and kept jobs out until it ended"};
  }

  /// A job's share of the memory, against what the driver says that it uses.
  [[nodiscard]] Conclusion memory() const {
    if (gpu_.vram == 0 || !gpu_.host_index) return {Outcome::not_run, "such a GPU is not shared by memory"};
    GpuHolder holder(watched_job({"--vram", fmt::format("{}M", gpu_.vram / 2 / mebibyte)}, "occupy"));
    const auto pid = GpuHolder::await_pid();
    if (!pid) return judge_work(holder.release());
    Json used;
    const auto is_measured = [&] {
      used = holder_in_status().at("vram_used_bytes");
      return used.is_number() && used > mebibyte;
    };
    if (!until(is_measured, uptime() + time_to_measure)) {
      if (in_first_pid_namespace() || is_listed(*pid))
        throw Error("a job that holds memory is said to use " + used.dump());
      return {Outcome::not_run, pid_is_hidden};
    }
    if (used > gpu_.vram / 2) throw Error(fmt::format("a small job is said to use {} bytes", used.dump()));
    return {Outcome::passed, fmt::format("a job was seen to use {} MiB", used.get<std::uint64_t>() / mebibyte)};
  }

  /// A job that only holds its GPU must count as idle, and one that gives it work must not.
  [[nodiscard]] Conclusion signs_of_use() const {
    if (const std::string obstacle = why_work_never_shows(gpu_); !obstacle.empty()) return {Outcome::not_run, obstacle};
    GpuHolder holder(watched_job({}, "occupy"));
    if (!GpuHolder::await_pid()) return judge_work(holder.release());
    const auto comes_to_be = [&](bool idle) {
      return until([&] { return holder_in_status().at("idle") == idle; }, uptime() + time_to_measure);
    };
    if (!comes_to_be(true)) throw Error("a job that does no work is not seen to be idle");
    const std::string busy_file = std::string(holders_file) + busy_suffix;
    replace_file(busy_file, "");
    const bool is_seen = comes_to_be(false);
    check(unlink(busy_file.c_str()), "remove", busy_file);
    if (!is_seen) throw Error("a job that works is taken for idle");
    return {Outcome::passed, "a job was idle while it only held the GPU, and not while it worked"};
  }

  /// The service is killed while one job holds the GPU and another waits.
  [[nodiscard]] Conclusion service() const {
    GpuHolder first(job("30s") + Strings{helper("gpuslot-suite"), "work", gpu_.id.str()});
    if (!GpuHolder::await_pid()) return judge_work(first.release());
    Child second = start(job("3m") + probe_command());
    if (!until([] { return status()["waiting"].size() == 1; })) throw Error("the second job did not wait");
    const auto before = running_service();
    if (!before) throw Error("no service runs, though a job does");
    check(kill(before->process.pid, SIGKILL), "kill the service");
    const auto has_restarted = [&] {
      const auto now = running_service();
      return now && now->process.pid != before->process.pid;
    };
    if (!until(has_restarted)) throw Error("the service was not started again");
    expect_refusal("was leased before the service was killed");
    const ChildResult& first_end = first.release();
    const ChildResult second_end = second.finish(step_deadline());
    if (first_end.status != 0) throw Error("the first job: " + describe_end(first_end));
    if (judge_work(second_end).outcome != Outcome::passed) throw Error("the second job: " + describe_end(second_end));
    return {Outcome::passed, "a holder and a waiter outlasted the killing of the service"};
  }

  [[nodiscard]] Conclusion fence() const {
    // Where there is one GPU, only a node with no driver can show that the fence denies anything.
    constexpr const char* decoy = "/dev/shm/another-gpu";
    mknod(decoy, S_IFCHR | 0600, makedev(drm_major, 4095));
    const Strings nodes = judge_.all_nodes() + (access_error(decoy) == 0 ? Strings{decoy} : Strings{});
    const ChildResult result = run(job("30s", {"--fence"}) + inspect_command_for(nodes + judge_.vendor_names()));
    if (exited_with(result, Exit::never)) return {Outcome::not_run, describe_end(result)};
    const Inspection inspection = inspection_in(result);
    Judgement judgement = judge_.is_isolated(inspection);
    judgement.add(judge_.works(inspection));
    if (judgement.result != Result::passed) return conclusion_of(judgement);
    const auto is_denied = [](const NodeAccess& node) { return node.error == EPERM; };
    if (std::ranges::none_of(inspection.nodes, is_denied)) return {Outcome::not_run, "there is no node to deny"};
    return {Outcome::passed, "a job opens its own GPU, and is denied other nodes"};
  }

  /// The probe as the timer runs it: behind a fence, and with the kernel's log.
  [[nodiscard]] Conclusion health() const {
    const ChildResult result = run({gpuslot_program(), "check", slot_.name, "--wait=30s"});
    if (result.status != 0) throw Error(result.status ? std::string(trim(result.output)) : describe_end(result));
    if (!contains(split(result.output, '\n'), slot_.name + ": ok")) return {Outcome::not_run, result.output};
    return {Outcome::passed, "gpuslot check finds no fault"};
  }

  [[nodiscard]] Conclusion verify(bool with_podman) const {
    const Json slot = json_in(run({gpuslot_program(), "verify", "--json", slot_.name},
                                  with_podman ? Environment{} : Environment{{"PATH", "/nonexistent"}}))
                          .at("slots")
                          .at(0);
    constexpr std::array results{"not_applicable", "passed", "not_checked", "failed"};
    Judgement worst;
    Strings passed;
    for (const char* name : {"driver", "fence", "variables", "container"}) {
      const Result result = named(results, text_member(slot.at(name), "result"), Result::failed);
      if (result == Result::passed) passed.emplace_back(name);
      if (result > Result::passed)
        worst.add({result, fmt::format("{}: {}", name, text_member(slot.at(name), "detail"))});
    }
    if (worst.result == Result::not_applicable) return {Outcome::passed, join(passed, ", ")};
    if (!passed.empty()) worst.detail += "; passed: " + join(passed, ", ");
    return conclusion_of(worst);
  }

 private:
  [[nodiscard]] Environment variables() const { return host_variables(inventory_, slot_.gpus); }
  [[nodiscard]] Strings probe_command() const { return {helper("gpuslot-probe"), gpu_.id.str()}; }
  static Strings inspect_command_for(const Strings& words) {
    return Strings{gpuslot_program(), inspect_command} + words;
  }
  static Json status() { return json_in(run({gpuslot_program(), "status", "--json"})); }

  [[nodiscard]] Strings job(const char* wait, const Strings& options = {}) const {
    return Strings{gpuslot_program(), "run", "--gpu", slot_.name, "--wait", wait} + options + Strings{"--"};
  }

  /// A job with a short idle limit has its use measured every second or two. This one outlasts time_to_measure.
  [[nodiscard]] Strings watched_job(const Strings& options, const char* how) const {
    return job("30s", options + Strings{"--idle-limit", "40s"}) + Strings{helper("gpuslot-suite"), how, gpu_.id.str()};
  }

  [[nodiscard]] Json holder_in_status() const {
    const Json holders = own_part(status()).at("holders");
    if (holders.empty()) throw Error("the job has ended early");
    return holders.front();
  }

  [[nodiscard]] Json own_part(const Json& host) const { return host.at("slots").at(&slot_ - inventory_.slots.data()); }

  void expect_refusal(const char* while_what) const {
    if (const ChildResult result = run(job("0") + Strings{"true"}); !exited_with(result, Exit::timed_out))
      throw Error(fmt::format("a job was not kept from a GPU that {}: {}", while_what, describe_end(result)));
  }

  [[nodiscard]] bool is_listed(pid_t pid) const {
    VendorUsage usage;
    const std::vector<GpuUse> uses = find_use(inventory_, slot_.gpus, {ask_libraries}, usage);
    return std::ranges::count(uses, pid, &GpuUse::pid) > 0;
  }

  const Inventory& inventory_;
  const Slot& slot_;
  const Gpu& gpu_;
  const Judge judge_;
};

Inventory set_up(const Inventory& host, const Selection& gpus, bool fenced) {
  std::string config = fenced ? "slots:\n" : "jobs: {isolation: none}\nslots:\n";
  for (const std::size_t gpu : gpus)
    config += fmt::format("  slot{}: {{gpus: ['{}']}}\n", gpu, host.gpus[gpu].id.str());
  make_directories(dirname(paths::config));
  replace_file(paths::config, config);
  if (is_real_root()) {
    // It probes each slot.
    const ChildResult result =
        start({gpuslot_program(), "setup"}).finish(step_deadline() + std::ssize(gpus) * std::chrono::seconds(30));
    if (result.status != 0) throw Error(describe_end(result));
  } else {
    // `setup` is for root alone. This is the part of it that jobs need.
    const HostPlan plan = with_nodes_checked(plan_host(LiveFiles()));
    if (!plan.config_error.empty()) throw Error(plan.config_error);
    make_run_directories();
    make_state_directory();
    publish_marks();
    replace_file(paths::inventory, inventory_text(plan.compiled.inventory));
    note_idle_memory(plan.compiled.inventory);
  }
  return load_inventory();
}

/// Why `verify` is to start no container, or "".
std::string why_no_podman() {
  if (!is_on_path("podman")) return "podman is not installed";
  return podman_version() < std::vector<unsigned>{4, 3} ? "podman is older than 4.3, or does not start" : "";
}

}  // namespace

void check_jobs(const Inventory& host, const Selection& gpus, const Sandbox& sandbox, Report& report) {
  const bool fenced = sandbox.no_fence.empty();
  const Inventory inventory = set_up(host, gpus, fenced);
  const std::string no_podman = fenced ? why_no_podman() : "";
  Strings kinds;
  for (const Slot& slot : inventory.slots) {
    const Gpu& gpu = inventory.gpus[slot.gpus.front()];
    const SlotChecks checks(inventory, slot);
    const auto passes = [&](const char* name, const std::function<Conclusion()>& check) {
      Conclusion conclusion;
      try {
        conclusion = check();
      } catch (const std::exception& error) {
        conclusion = {Outcome::failed, error.what()};
      }
      report.add(name, gpu.id.str(), conclusion);
      return conclusion.outcome == Outcome::passed;
    };
    // All the rest would fail of the same cause.
    if (!passes("probe", [&] { return checks.probe(); }) || !passes("run", [&] { return checks.work(); })) continue;
    passes("variables", [&] { return checks.runtime(); });
    if (const std::string kind = gpu.vendor + gpu.model + gpu.arch; !gpu.npu && !contains(kinds, kind)) {
      kinds.push_back(kind);
      passes("contention", [&] { return checks.contention(); });
      passes("foreign use", [&] { return checks.foreign_use(); });
      passes("memory", [&] { return checks.memory(); });
      passes("use", [&] { return checks.signs_of_use(); });
      passes("service", [&] { return checks.service(); });
    }
    if (is_real_root()) passes("check", [&] { return checks.health(); });
    if (!fenced) continue;
    passes("fence", [&] { return checks.fence(); });
    passes("verify", [&] { return checks.verify(no_podman.empty()); });
  }
  if (!no_podman.empty()) report.add("container", "", {Outcome::not_run, no_podman});
}

void check_without_jobs(const Inventory& host, const Selection& gpus, Report& report) {
  for (const std::size_t gpu : gpus) {
    const auto with_its_variables = [&](const std::function<int()>& body) {
      return Child([&](const Channel& /*parent*/) {
               change_environment(host_variables(host, {gpu}));
               return body();
             })
          .finish(step_deadline());
    };
    const Conclusion work = judge_work(with_its_variables([&] { return work_on(host.gpus[gpu]); }));
    report.add("probe", host.gpus[gpu].id.str(), work);
    if (work.outcome != Outcome::passed) continue;
    const Judge judge(host, {gpu});
    const ChildResult asked = with_its_variables([&] { return inspect(judge.vendor_names()); });
    report.add("variables", host.gpus[gpu].id.str(), conclusion_of(judge.selects(inspection_in(asked))));
  }
}

}  // namespace gpuslot::suite
