#include <functional>

#include "hardware/vendor.hpp"
#include "inventory/config.hpp"
#include "inventory/names.hpp"
#include "inventory/request.hpp"

namespace gpuslot {
namespace {

constexpr std::size_t most_pools = 64;

/// Returns the names in a list, in lower case. Rejects an empty list, and any name that fails `is_valid`.
Strings read_words(const Entry& entry, const std::function<bool(const std::string&)>& is_valid,
                   const std::string& expected) {
  if (entry.names().empty()) entry.reject(expected);
  return mapped(entry.names(), [&](const Entry& item) {
    if (!is_valid(lower(item.text()))) item.reject(expected);
    return lower(item.text());
  });
}

bool is_architecture(const std::string& name) {
  return name.find('-') == std::string::npos && PoolName::parse(name) && has_arch_prefix(name);
}

PoolConfig read_pool(const Entry& entry) {
  PoolConfig pool{lower(entry.key()), entry.line()};
  const std::string cannot = quote(entry.key()) + " cannot name a pool: ";
  if (!is_cdi_device_name(pool.name) || pool.name.size() > 64)
    entry.fail(cannot + "use up to 64 letters and digits, with _ - . or : between");
  if (pool.name != "any" && (is_reserved_name(entry.key()) || PoolName::parse(pool.name)))
    entry.fail(cannot + "it is already a request");
  if (const auto read_back = PoolName::parse(pool.name, {pool.name}); !read_back || read_back->family != pool.name) {
    entry.fail(cannot + "a number after a dash is a count");
  }
  for (const Entry& option : entry.members()) {
    if (option.key() == "min_vram") {
      pool.min_vram = option.size();
    } else if (option.key() == "arch") {
      pool.architectures = read_words(option, is_architecture, "an architecture as `gpuslot list` shows it");
    } else if (option.key() == "vendor") {
      const Strings names = mapped(vendors(), [](const Vendor& vendor) { return std::string(vendor.name); });
      pool.vendors = read_words(
          option, [](const std::string& name) { return vendor_named(name).name == name; },
          join(names, ", ") + " or other");
    } else if (option.key() == "slots") {
      pool.slots = read_words(option, is_cdi_device_name, "the name of a slot");
    } else {
      option.unknown("min_vram, arch, vendor and slots");
    }
  }
  return pool;
}

}  // namespace

std::vector<PoolConfig> read_pools(const Entry& map) {
  std::vector<PoolConfig> pools;
  for (const Entry& entry : map.members()) {
    if (std::ranges::count(pools, lower(entry.key()), &PoolConfig::name) > 0)
      entry.fail(quote(entry.key()) + " is given twice");
    if (pools.size() == most_pools) entry.fail("'pools' has more than the limit of 64 pools");
    pools.push_back(read_pool(entry));
  }
  return pools;
}

}  // namespace gpuslot
