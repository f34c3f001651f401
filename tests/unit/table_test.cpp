// The real lease table, with real processes, in a mount namespace with a /run and a /var of its own.
#include <gtest/gtest.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>

#include <csignal>

#include "faults/marking.hpp"
#include "grants/acquire.hpp"
#include "inventory/store.hpp"
#include "observe/observe.hpp"
#include "random_host.hpp"
#include "setup/directories.hpp"
#include "sys/command.hpp"
#include "sys/file.hpp"
#include "sys/paths.hpp"
#include "sys/process.hpp"
#include "sys/warn.hpp"

namespace gpuslot::testing {
namespace {

class Host {
 public:
  Host() {
    for (const char* directory : {"/run", "/var"})
      check(mount("test", directory, "tmpfs", 0, nullptr), "mount", directory);
    for (Gpu& gpu : inventory_.gpus) {
      gpu.sysfs = "/run" + gpu.sysfs;
      gpu.layout.clear();
      make_directories(gpu.sysfs + "/driver");
      make_directories(gpu.sysfs + "/drm/" + basename(gpu.render.value().path));
    }
    inventory_.settings.health.foreign = false;
    make_run_directories(0);
    make_state_directory(0);
    publish_marks();
    replace_file(paths::inventory, inventory_text(inventory_));
  }
  Host(const Host&) = delete;
  Host& operator=(const Host&) = delete;
  ~Host() {
    while (!clients_.empty()) die(clients_.back());
    for (const char* directory : {"/run", "/var"}) umount2(directory, MNT_DETACH);
  }

  void step() {
    const unsigned choice = below(8);
    const TableContents contents = settled();
    if (choice == 0 && !clients_.empty()) die(clients_[below(clients_.size())]);
    if (choice == 1 && !contents.leases.empty()) release(contents.leases[below(contents.leases.size())]);
    if (choice == 2) change_marks(inventory_, {below(inventory_.gpus.size())}, State::offline, "drained");
    if (choice == 3) change_marks(inventory_, {below(inventory_.gpus.size())}, State::offline, std::nullopt);
    if (choice > 3) arrive(random_requests(inventory_));
  }

  /// With every GPU back, and holders leaving one by one, nobody may be left waiting.
  void drain() {
    settled();
    change_marks(inventory_, inventory_.offered(), State::offline, std::nullopt);
    for (TableContents contents = settled(); !contents.leases.empty(); contents = settled())
      die(contents.leases[0].holder.processes.main.pid);
    RC_ASSERT(clients_.empty());
  }

 private:
  void arrive(const Strings& requests) {
    const pid_t client = check(fork(), "fork");
    if (client == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      _exit(report_errors([&] {
        const Table table(Table::Access::change);
        acquire(table, load_stored_inventory(), new_request({.processes = {identify(getpid())}}, {requests}, {}), {});
        return pause();
      }));
    }
    clients_.push_back(client);
  }

  void die(pid_t client) {
    kill(client, SIGKILL);
    wait_for(client);
    std::erase(clients_, client);
  }

  /// The process lives on for now, so only the file's going can wake the waiters.
  void release(const Lease& lease) {
    RC_ASSERT(Table(Table::Access::change).remove(lease.file));
    released_ = 1;
    settled();
    released_ = 0;
    die(lease.holder.processes.main.pid);
  }

  /// Waits until each client holds or waits, and no waiter is due its GPUs. One that sleeps through its turn fails
  /// here.
  TableContents settled() {
    const Table table(Table::Access::change);
    for (const Duration deadline = uptime() + std::chrono::seconds(20);; usleep(200)) {
      RC_ASSERT(uptime() < deadline);
      const FileLock lock = table.try_lock(std::chrono::seconds(20));
      TableContents contents = table.read();
      const std::vector<Waiter> queue = table.read_queue(contents);
      const Conditions conditions = observe_conditions(table, inventory_, {}, {});
      check_leases(contents.leases, conditions);
      bool due = contents.leases.size() + queue.size() + released_ != clients_.size();
      for (std::size_t place = 0; place < queue.size(); ++place) {
        const Situation situation{inventory_, conditions, contents.leases, std::span(queue).first(place)};
        due = due || std::holds_alternative<Grant>(decide(situation, {.needs = queue[place].needs}));
      }
      if (!due) return contents;
    }
  }

  void check_leases(const Leases& leases, const Conditions& conditions) {
    std::vector<unsigned> holders(inventory_.gpus.size());
    for (const Lease& lease : leases) {
      const bool is_new = seen_.insert(lease.id).second;
      for (const std::size_t gpu : inventory_.find(lease.held.gpus)) {
        RC_ASSERT(++holders[gpu] <= inventory_.slots_of({gpu}).at(0)->shares);
        RC_ASSERT(!is_new || conditions[gpu].state == State::free);
      }
    }
  }

  Inventory inventory_ = random_inventory();
  std::vector<pid_t> clients_;
  std::set<std::string> seen_;
  std::size_t released_ = 0;
};

TEST(Table, NeverOverCapacityAndNobodyLeftWaiting) {
  if (unshare(CLONE_NEWNS) < 0) {
    ASSERT_EQ(std::getenv("CI"), nullptr) << "this test needs root, for a mount namespace";
    GTEST_SKIP() << "this test needs root, for a mount namespace";
  }
  check(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), "make the mounts private");
  EXPECT_TRUE(holds([] {
    Host host;
    for (unsigned steps = below(24); steps > 0; --steps) host.step();
    host.drain();
  }));
}

}  // namespace
}  // namespace gpuslot::testing
