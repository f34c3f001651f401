#include "schedulers/slurm/node.hpp"

#include <sys/utsname.h>

#include <cstdlib>

#include "sys/error.hpp"
#include "sys/lists.hpp"

namespace gpuslot::slurm {
namespace {

/// How well a node's hostname matches this host's, the best match first. slurmd tries the matches in this order, but
/// asks the resolver for the qualified name.
enum class Match { short_name, whole_name, qualified, localhost, none };

std::string first_label(const std::string& name) { return name.substr(0, name.find('.')); }

Match match_of(const std::string& given, const std::string& hostname) {
  if (given == first_label(hostname)) return Match::short_name;
  if (given == hostname) return Match::whole_name;
  if (first_label(given) == hostname) return Match::qualified;
  return given == "localhost" ? Match::localhost : Match::none;
}

}  // namespace

std::string node_on(const std::vector<Line>& settings, const std::string& hostname) {
  std::string node = first_label(hostname);
  Match best = Match::none;
  std::string problem;
  for (const Line& line : settings) {
    if (!line.words.contains("nodename") || lower(line["nodename"]) == "default") continue;
    try {
      const Strings names = expand(line["nodename"]);
      const Strings hosts = line["nodehostname"].empty() ? names : expand(line["nodehostname"]);
      for (std::size_t index = 0; index < std::min(names.size(), hosts.size()); ++index) {
        const Match match = match_of(hosts[index], hostname);
        if (match >= best) continue;
        best = match;
        node = names[index];
      }
    } catch (const Error& error) {
      if (problem.empty()) problem = fmt::format("{}: {}", line.place, error.what());
    }
  }
  // A line that cannot be read matters only if it may be this node's.
  if (best == Match::none && !problem.empty()) throw Error(problem, "mend that line, or set SLURMD_NODENAME");
  return node;
}

std::string this_node(const HostFiles& host, const Variables& env) {
  if (std::string named = value_of(env, "SLURMD_NODENAME"); !named.empty()) return named;
  std::string main_file = value_of(env, "SLURM_CONF");
  if (main_file.empty()) main_file = config_directory(host, "").value_or("/etc/slurm") + "/slurm.conf";
  utsname system{};
  check(uname(&system), "uname");
  return node_on(read_lines(host, main_file), system.nodename);
}

std::string this_node() {
  Variables env;
  for (const char* name : {"SLURMD_NODENAME", "SLURM_CONF"}) {
    if (const char* value = std::getenv(name)) env[name] = value;
  }
  return this_node(LiveFiles(), env);
}

}  // namespace gpuslot::slurm
