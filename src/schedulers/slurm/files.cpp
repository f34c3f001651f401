#include "schedulers/slurm/files.hpp"

#include <algorithm>

#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"

namespace gpuslot::slurm {
namespace {

constexpr std::size_t most_names = 100000;

/// Splits at blanks and drops the quotes. Slurm allows blanks around the equals sign.
Strings words_of(std::string_view text) {
  Strings words;
  bool quoted = false;
  bool apart = true;
  for (const char letter : text) {
    if (letter == '"') {
      quoted = !quoted;
    } else if (!quoted && (letter == ' ' || letter == '\t')) {
      apart = true;
    } else {
      if (words.empty() || (apart && letter != '=' && !words.back().ends_with('='))) words.emplace_back();
      words.back() += letter;
      apart = false;
    }
  }
  return words;
}

void add_lines(const HostFiles& host, const std::string& path, std::vector<Line>& lines, int& files) {
  if (++files > 256) throw Error(quote(path) + " is past the limit of 256 included files");
  std::string content = host.read_whole(path, 16 * mebibyte).value_or("");
  if (content.starts_with("\xef\xbb\xbf")) content.erase(0, 3);
  std::string text;
  int number = 0;
  for (const auto& part : split(content + "\n", '\n')) {
    ++number;
    text.append(" ").append(trim(std::string_view(part).substr(0, part.find('#'))));
    if (text.ends_with('\\')) {
      text.pop_back();
      continue;
    }
    const Strings words = words_of(text);
    text.clear();
    if (words.size() == 2 && lower(words[0]) == "include") {
      std::string name = words[1];
      if (const std::size_t at = name.find("%c"); at != std::string::npos)
        name.replace(at, 2, setting(lines, "clustername"));
      add_lines(host, name.starts_with('/') ? name : fmt::format("{}/{}", dirname(path), name), lines, files);
    } else if (!words.empty()) {
      Line& line = lines.emplace_back(Line{fmt::format("{}: line {}", path, number)});
      for (const auto& word : words) {
        const std::size_t equals = word.find('=');
        if (equals != std::string::npos) line.words[lower(word.substr(0, equals))] = word.substr(equals + 1);
      }
    }
  }
}

/// Expands the text between a list's brackets, such as "01-03,7". Returns an empty list if the text is malformed.
Strings numbers_in(const std::string& ranges) {
  Strings numbers;
  for (const auto& range : split(ranges, ',')) {
    const Strings ends = split(range, '-');
    const auto first = ends.empty() ? std::nullopt : parse_number<std::uint32_t>(ends.front());
    const auto last = ends.empty() ? std::nullopt : parse_number<std::uint32_t>(ends.back());
    if (!first || !last || ends.size() > 2 || *first > *last || ends.front().size() > 10) return {};
    for (std::uint64_t value = *first; value <= *last && numbers.size() <= most_names; ++value) {
      const std::string digits = std::to_string(value);
      numbers.push_back(std::string(ends[0].size() - std::min(ends[0].size(), digits.size()), '0') + digits);
    }
  }
  return numbers;
}

}  // namespace

std::optional<std::string> config_directory(const HostFiles& host, const std::string& slurm_conf) {
  if (!slurm_conf.empty()) return dirname(slurm_conf);
  // The last directory is where a node with no files of its own keeps its copy of the controller's.
  for (const std::string directory : {"/etc/slurm", "/etc/slurm-llnl", "/usr/local/etc", "/run/slurm/conf"}) {
    if (host.resolve(directory + "/slurm.conf") || host.resolve(directory + "/gres.conf")) return directory;
  }
  return std::nullopt;
}

std::vector<Line> read_lines(const HostFiles& host, const std::string& path) {
  std::vector<Line> lines;
  int files = 0;
  add_lines(host, path, lines, files);
  return lines;
}

std::string setting(const std::vector<Line>& lines, const char* key) {
  const auto last =
      std::find_if(lines.rbegin(), lines.rend(), [&](const Line& line) { return line.words.contains(key); });
  return last == lines.rend() ? "" : lower((*last)[key]);
}

bool constrains_devices(const HostFiles& host, const std::string& directory) {
  return contains(std::array{"yes", "true", "up", "1"},
                  setting(read_lines(host, directory + "/cgroup.conf"), "constraindevices"));
}

Strings expand(const std::string& list) {
  Strings names;
  Strings open{""};
  std::size_t size = 0;
  for (std::size_t at = 0; at <= list.size();) {
    const std::size_t stop = std::min(list.find_first_of(",[", at), list.size());
    for (auto& name : open) name.append(list, at, stop - at);
    size += open.size() * (stop - at);
    at = stop + 1;
    if (stop == list.size() || list[stop] == ',') {
      std::ranges::copy_if(open, std::back_inserter(names), [](auto& name) { return !name.empty(); });
      open = Strings{""};
    } else {
      const std::size_t close = list.find(']', at);
      const Strings numbers = close == std::string::npos ? Strings{} : numbers_in(list.substr(at, close - at));
      if (numbers.empty()) throw Error(quote(list.substr(0, 80)) + " is not a list such as n[01-04]");
      size += open.size() * numbers.size() * (open[0].size() + numbers[0].size());
      if (names.size() + open.size() * numbers.size() > most_names || size > 16 * mebibyte) {
        size = 16 * mebibyte + 1;  // so that the check below throws
      } else {
        const Strings prefixes = std::exchange(open, {});
        for (const auto& prefix : prefixes) {
          for (const auto& number : numbers) open.push_back(prefix + number);
        }
      }
      at = close + 1;
    }
    if (size > 16 * mebibyte) throw Error(quote(list.substr(0, 80)) + " is past the limit of 100,000 names or 16 MiB");
  }
  return names;
}

}  // namespace gpuslot::slurm
