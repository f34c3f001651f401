#pragma once

#include "inventory/inventory.hpp"
#include "verify/inspect.hpp"

namespace gpuslot {

/// The result of a check, in rising order of severity. Only the first two let `verify` exit with 0.
enum class Result { not_applicable, passed, not_checked, failed };

struct Judgement {
  Result result = Result::not_applicable;
  std::string detail;  ///< the drivers and runtimes that were asked, or what went wrong

  /// Takes `other` if its result is more severe. If both judgements have passed, joins their details with "+".
  void add(const Judgement& other);
};

/// Judges what an inspection shows of one slot's GPUs.
class Judge {
 public:
  Judge(const Inventory& inventory, Selection gpus);

  /// Checks that the slot's nodes open, and that its drivers and runtimes offer its GPUs.
  [[nodiscard]] Judgement works(const Inspection& inspection) const;
  /// Checks that no GPU outside the slot can be reached. In a container, the other GPUs' nodes may be absent rather
  /// than denied.
  [[nodiscard]] Judgement is_isolated(const Inspection& inspection) const;
  /// Checks that the runtimes which read variables offer exactly the slot's GPUs.
  [[nodiscard]] Judgement selects(const Inspection& inspection) const;

  /// Returns the vendors whose runtimes offer the slot's GPUs, as arguments for `gpuslot inspect`.
  [[nodiscard]] Strings vendor_names() const;
  /// Returns the paths of the nodes of every GPU on the host.
  [[nodiscard]] Strings all_nodes() const;

 private:
  struct Comparison {
    Strings lacking;
    Strings surplus;
  };
  [[nodiscard]] Comparison compare(const RuntimeView& view) const;

  const Inventory& inventory_;
  Selection gpus_;
  Strings own_nodes_;
};

}  // namespace gpuslot
