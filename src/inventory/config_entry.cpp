#include "inventory/config_entry.hpp"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <sstream>

#include "inventory/config.hpp"
#include "sys/file.hpp"

namespace gpuslot {
namespace {

constexpr std::size_t longest_list = 4096;
constexpr std::size_t longest_value = 4096;

int line_of(const YAML::Node& node) { return node.Mark().line + 1; }

/// yaml-cpp reads a stray comma as empty documents without end, so the documents are counted before they are loaded.
class DocumentCounter final : public YAML::EventHandler {
 public:
  void OnDocumentStart(const YAML::Mark& mark) override {
    ++count_;
    if (count_ > 64) throw YAML::ParserException(mark, "a value was not expected here");
  }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark&, YAML::anchor_t) override {}
  void OnAlias(const YAML::Mark&, YAML::anchor_t) override {}
  void OnScalar(const YAML::Mark&, const std::string&, YAML::anchor_t, const std::string&) override {}
  void OnSequenceStart(const YAML::Mark&, const std::string&, YAML::anchor_t, YAML::EmitterStyle::value) override {}
  void OnSequenceEnd() override {}
  void OnMapStart(const YAML::Mark&, const std::string&, YAML::anchor_t, YAML::EmitterStyle::value) override {}
  void OnMapEnd() override {}

 private:
  int count_ = 0;
};

/// Returns the error for text that does not parse. The parser fails only some way after a tab in the indentation or a
/// no-break space, and neither can be seen, so those two mistakes are looked for first.
Error syntax_error(const std::string& text, const std::string& source, const YAML::Exception& error) {
  int number = 0;
  std::string culprit;
  for (const auto& line : split(text, '\n')) {
    if (number == error.mark.line) culprit = " in " + quote(trim(line).substr(0, 80));
    ++number;  // yaml-cpp counts lines from 0, and the messages below from 1
    const std::string code = line.substr(0, line.find('#'));
    if (trim(code).empty()) continue;
    if (code.find('\t') < code.find_first_not_of(" \t"))
      return config_error(source, number, "indent with spaces, not tabs");
    if (code.find("\u00a0") != std::string::npos)
      return config_error(source, number, "it has a no-break space; type a plain one");
  }
  return config_error(source, std::max(error.mark.line, 0) + 1, error.msg + culprit);
}

YAML::Node load_document(std::string text, const std::string& source) {
  if (!contains(text, '\n')) std::ranges::replace(text, '\r', '\n');
  try {
    std::istringstream stream(text);
    YAML::Parser parser(stream);
    DocumentCounter counter;
    while (parser.HandleNextDocument(counter)) continue;
    auto documents = YAML::LoadAll(text);
    YAML::Node only;
    for (const auto& document : documents) {
      if (document.IsNull()) continue;
      if (!only.IsNull()) throw config_error(source, line_of(document), "a second document starts here");
      only.reset(document);
    }
    return only;
  } catch (const YAML::Exception& error) {
    throw syntax_error(text, source, error);
  }
}

}  // namespace

Entry::Entry(const std::string& source, std::string key, int line, const YAML::Node& node)
    : source_(&source), key_(std::move(key)), line_(line), node_(std::make_shared<YAML::Node>(node)) {}

Entry Entry::load(std::string text, const std::string& source) {
  const YAML::Node document = load_document(std::move(text), source);
  return {source, basename(source), line_of(document), document};
}

bool Entry::is_null() const { return node_->IsNull(); }
bool Entry::is_map() const { return node_->IsMap(); }
bool Entry::is_scalar() const { return node_->IsScalar(); }

void Entry::fail(const std::string& cause) const { throw config_error(*source_, line_, cause); }

void Entry::reject(const std::string& expected) const {
  fail(fmt::format("'{}' must be {}{}", key_, expected,
                   is_scalar() ? ", not " + quote(node_->Scalar().substr(0, 80)) : ""));
}

void Entry::unknown(const std::string& known) const {
  fail(fmt::format("unknown key '{}'; the keys here are {}", key_.substr(0, 80), known));
}

void Entry::limit_entries(std::size_t count) const {
  if (count > longest_list) fail(quote(key_) + " has more than the limit of 4096 entries");
}

std::string Entry::text() const {
  if (!is_scalar()) reject("one value");
  if (node_->Scalar().size() > longest_value) fail(quote(key_) + " is longer than the limit of 4096 bytes");
  if (contains(node_->Scalar(), '\0')) reject("text without NUL");
  return node_->Scalar();
}

Duration Entry::duration() const { return parsed(parse_duration, "a time such as 90s or 5m, up to a year"); }

std::uint64_t Entry::size() const {
  // A bare "32" is far more likely to mean gigabytes than bytes, so small sizes are refused.
  const std::string expected = "a size such as 512M or 32G, from 6M";
  const std::uint64_t bytes = parsed(parse_size, expected);
  if (bytes < 6 << 20) reject(expected);
  return bytes;
}

unsigned Entry::count(unsigned most) const {
  const std::string expected = fmt::format("a whole number from 1 to {}", most);
  const unsigned number = parsed([](const std::string& text) { return parse_number<unsigned>(text); }, expected);
  if (number < 1 || number > most) reject(expected);
  return number;
}

bool Entry::flag() const {
  bool value = false;
  if (!YAML::convert<bool>::decode(*node_, value)) reject("true or false");
  return value;
}

std::vector<Entry> Entry::items() const {
  if (is_null()) return {};
  if (is_scalar()) return {*this};
  if (!node_->IsSequence()) reject("a list");
  limit_entries(node_->size());
  std::vector<Entry> items;
  for (const auto& item : *node_) items.push_back({*source_, key_, item.IsNull() ? line_ : line_of(item), item});
  return items;
}

std::vector<Entry> Entry::names() const {
  std::vector<Entry> names;
  for (const Entry& item : items()) {
    if (item.text().empty()) item.reject("a name");
    for (const auto& name : split(item.text(), ',')) {
      names.push_back({*source_, key_, item.line_, YAML::Node(std::string(trim(name)))});
    }
    limit_entries(names.size());
  }
  return names;
}

std::vector<Entry> Entry::members() const {
  if (is_null()) return {};
  if (!is_map()) reject("keys with values, as in 'key: value'");
  limit_entries(node_->size());
  std::vector<Entry> members;
  std::set<std::string> seen;
  for (const auto& pair : *node_) {
    const Entry entry(*source_, pair.first.Scalar(), line_of(pair.first), pair.second);
    const bool is_new = seen.insert(entry.key()).second;
    if (!is_new) entry.fail(quote(entry.key()) + " is given twice");
    members.push_back(entry);
  }
  return members;
}

}  // namespace gpuslot
