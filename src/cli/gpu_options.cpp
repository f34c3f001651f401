#include "cli/gpu_options.hpp"

#include <unistd.h>

#include <algorithm>

#include "inventory/request.hpp"
#include "inventory/store.hpp"
#include "sys/error.hpp"
#include "sys/lists.hpp"

namespace gpuslot::cli {
namespace {

bool is_bare_number(const std::string& word) { return parse_number<unsigned>(word).has_value(); }

bool is_slot_name(const Inventory& inventory, const std::string& word) {
  return std::ranges::find(inventory.slots, word, &Slot::name) != inventory.slots.end();
}

/// Returns the `--gpu` option that asks for `cards`, with a slot's name in the place of each number.
std::string by_name(const Inventory& inventory, const Strings& cards) {
  const auto name_of = [&](const std::string& card) {
    const auto number = parse_number<unsigned>(card);
    if (!number || is_slot_name(inventory, card)) return card;
    const std::string usual = fmt::format("slot{}", *number);
    const auto own = std::ranges::find_if(inventory.slots, [&](const Slot& slot) {
      return std::ranges::any_of(slot.gpus, [&](std::size_t gpu) { return inventory.gpus[gpu].number == *number; });
    });
    return is_slot_name(inventory, usual) || own == inventory.slots.end() ? usual : own->name;
  };
  return "--gpu " + join(mapped(cards, name_of), ",");
}

std::string both_spellings(const Inventory& inventory, const Strings& cards) {
  const std::size_t count =
      cards.size() > 1 ? cards.size() : std::max(parse_number<unsigned>(cards[0]).value_or(1), 1U);
  return fmt::format("--gpus {} for a count, or {} for {}. See: gpuslot list", count, by_name(inventory, cards),
                     cards.size() > 1 ? "those cards" : "a card");
}

void refuse_numbers(const Strings& requests) {
  if (std::ranges::none_of(requests, is_bare_number)) return;
  const Inventory inventory = load_inventory();
  const Strings numbers = without(requests, [&](const std::string& request) {
    return !is_bare_number(request) || is_slot_name(inventory, request);
  });
  if (numbers.empty()) return;
  throw Error(fmt::format("--gpu {} could be a count or an index", join(numbers, ",")),
              both_spellings(inventory, numbers), Exit::usage);
}

/// Throws the error for a `--gpus` value that is not a count. Docker's --gpus also takes "device=0,1" and "count=2",
/// with or without quotes of their own, so the suggested fix translates those forms.
[[noreturn]] void refuse_count(const std::string& count) {
  std::string text = count;
  std::erase(text, '"');
  const bool is_device = text.starts_with("device=");
  const Strings words = split(is_device || text.starts_with("count=") ? text.substr(text.find('=') + 1) : text, ',');
  const Inventory inventory = load_inventory_if_any().value_or(Inventory{});
  std::string fix = "--gpus 2, or --gpu POOL --gpus 2 for two of one kind";
  if (!words.empty() && (is_device || if_possible([&] { return resolve_widely(inventory, words); }))) {
    fix = by_name(inventory, words) + ". See: gpuslot list";
  } else if (!words.empty() && std::ranges::all_of(words, is_bare_number)) {
    fix = both_spellings(inventory, words);
  }
  throw Error(fmt::format("--gpus takes a count from 1, or all, and not {}", quote(count)), fix, Exit::usage);
}

std::string pool_to_count(const Inventory& inventory, const Strings& requests) {
  const std::string& request = requests[0];
  const auto pool = PoolName::parse(request, mapped(inventory.pools, std::mem_fn(&NamedPool::name)));
  if (requests.size() == 1 && pool && pool->family == lower(request) && !is_slot_name(inventory, request))
    return pool->family;
  // If a request names something that this host lacks, resolve_widely throws a more helpful error than the one below.
  resolve_widely(inventory, requests);
  throw Error(fmt::format("--gpus counts from one pool, and --gpu {} already says how many", join(requests, ",")),
              "drop one of the two, or give --gpu a pool, a vendor or an architecture", Exit::usage);
}

std::string counted_request(const std::string& pool, std::size_t count) {
  return count > 1 ? fmt::format("{}-{}", pool, count) : pool;
}

}  // namespace

Strings requests_from(const GpuOptions& given, std::uint64_t min_vram) {
  refuse_numbers(given.requests);
  if (!given.count) return given.requests.empty() ? Strings{"any"} : given.requests;
  const bool is_all = lower(*given.count) == "all";
  const unsigned count = parse_number<unsigned>(*given.count).value_or(0);
  if (!is_all && count == 0) refuse_count(*given.count);
  if (given.requests.empty()) return {is_all ? "all" : counted_request("any", count)};

  const Inventory inventory = load_inventory();
  const std::string pool = pool_to_count(inventory, given.requests);
  if (!is_all) return {counted_request(pool, count)};
  // If the pool has no slot for this user, one slot is requested anyway, so that the request is refused and logged like
  // any other.
  const auto size = attempt("count the pool's slots",
                            [&] { return resolve(inventory, {pool}, min_vram, geteuid()).pools.at(0).slots.size(); });
  return {counted_request(pool, size.value_or(1))};
}

}  // namespace gpuslot::cli
