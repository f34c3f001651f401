#pragma once

#include <algorithm>
#include <functional>
#include <type_traits>
#include <vector>

namespace gpuslot {

template <typename Range, typename Value>
bool contains(const Range& range, const Value& value) {
  return std::find(std::begin(range), std::end(range), value) != std::end(range);
}

template <typename Range, typename Other>
bool overlap(const Range& one, const Other& other) {
  return std::ranges::find_first_of(one, other) != std::end(one);
}

template <typename Item>
void add_once(std::vector<Item>& list, const std::type_identity_t<Item>& item) {
  if (!contains(list, item)) list.push_back(item);
}

template <typename List, typename Test>
List without(List list, const Test& unwanted) {
  erase_if(list, [&](const auto& item) { return std::invoke(unwanted, item); });
  return list;
}

/// Returns the enum value called `name`, or `otherwise` if there is none. `names` lists the values' names in order.
template <typename Enum, typename Names, typename Name>
Enum named(const Names& names, const Name& name, Enum otherwise) {
  const auto found = std::find(std::begin(names), std::end(names), name);
  return found == std::end(names) ? otherwise : static_cast<Enum>(found - std::begin(names));
}

template <typename Range, typename Function>
auto mapped(const Range& range, Function function) {
  std::vector<std::decay_t<decltype(function(*std::begin(range)))>> result;
  result.reserve(std::size(range));
  for (const auto& item : range) result.push_back(function(item));
  return result;
}

}  // namespace gpuslot
