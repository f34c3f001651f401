// gpuslot-health-service, which `gpuslot health-service` becomes. It runs the probe and reads the kernel's log for
// members. Each request that may take time has a process of its own.
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <list>

#include "admin/health_requests.hpp"
#include "confine/guard.hpp"
#include "observe/readings.hpp"
#include "sys/local_socket.hpp"
#include "sys/paths.hpp"
#include "sys/process.hpp"
#include "sys/users.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

constexpr int idle_time_ms = 60000;
constexpr int most_requests_of_a_user = 128;
constexpr Duration time_to_ask = std::chrono::seconds(10);

struct Client {
  uid_t user;
  Fd waits_on;  ///< its socket, and then its handler's pidfd
  Duration deadline;
  std::string request;
  pid_t handler = 0;
};

void refuse(const Client& client, const std::exception& error) {
  warn(fmt::format("refused user {}: {}", client.user, error.what()));
  send_text(client.waits_on, refusal_text(error));
  shutdown(client.waits_on.get(), SHUT_RDWR);
}

class HealthService {
 public:
  int serve() {
    for (;;) {
      std::vector<pollfd> entries{{listener_.socket.get(), POLLIN, 0}};
      for (const Client& client : clients_) entries.push_back({client.waits_on.get(), POLLIN, 0});
      const bool may_end = listener_.from_systemd && clients_.empty();
      const bool is_asked = std::ranges::count(clients_, 0, &Client::handler) > 0;
      if (poll(entries.data(), entries.size(), is_asked ? 1000 : may_end ? idle_time_ms : -1) == 0 && may_end) return 0;
      if (entries[0].revents != 0) admit();
      for (auto client = clients_.begin(); client != clients_.end();)
        client = attend(*client) ? std::next(client) : clients_.erase(client);
    }
  }

 private:
  void admit() {
    Fd socket(accept4(listener_.socket.get(), nullptr, nullptr, SOCK_CLOEXEC));
    ucred peer{};
    socklen_t size = sizeof peer;
    if (socket && getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
        std::ranges::count(clients_, peer.uid, &Client::user) < most_requests_of_a_user)
      clients_.push_back({peer.uid, std::move(socket), uptime() + time_to_ask});
  }

  /// Never waits for the client. Returns false when there is no more to do for it.
  bool attend(Client& client) {
    if (client.handler != 0) return waitpid(client.handler, nullptr, WNOHANG) == 0;
    std::array<char, largest_health_request + 1> buffer;
    for (ssize_t length = 1; length > 0 && client.request.size() <= largest_health_request;) {
      length = recv(client.waits_on.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
      if (length < 0) return errno == EAGAIN && uptime() < client.deadline;
      client.request.append(buffer.data(), static_cast<std::size_t>(length));
    }
    if (client.request.empty()) return false;  // only looking whether we are here
    try {
      const HealthRequest request = HealthRequest::parse(client.request);
      if (request.examination == Examination::news) {
        send_text(client.waits_on, verdict_text(count_news(log_)));
      } else {
        start_handler(client, request, pace_.delay_for(client.user, request, uptime()));
      }
    } catch (const std::exception& error) {
      refuse(client, error);
    }
    return client.handler != 0;
  }

  void start_handler(Client& client, const HealthRequest& request, Duration delay) {
    client.handler = check(fork(), "fork");
    if (client.handler != 0) {
      client.waits_on = open_pidfd(client.handler);
      return;
    }
    const Client own = std::move(client);
    clients_.clear();
    close(listener_.socket.get());
    try {
      set_socket_timeout(own.waits_on, time_to_ask);
      poll(nullptr, 0, static_cast<int>(delay.count()));
      pass_guard();
      answer_request(own.waits_on, own.user, request);
    } catch (const std::exception& error) {
      refuse(own, error);
    }
    _exit(0);
  }

  const Listener listener_ = listen_for_members(paths::health_socket, SOCK_STREAM, "health service");
  std::list<Client> clients_;
  KernelLog log_;
  Pace pace_;
};

}  // namespace
}  // namespace gpuslot

int main() {
  using namespace gpuslot;
  return run_main([] {
    if (!is_real_root()) throw Error("the health service must run as root", "sudo gpuslot health-service");
    check(chdir("/"), "chdir");
    use_vendor_libraries();
    return HealthService().serve();
  });
}
