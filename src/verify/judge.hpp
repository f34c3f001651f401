#pragma once

#include "inventory/inventory.hpp"
#include "verify/inspect.hpp"

namespace gpuslot {

/// In rising order of weight. Only the first two let `verify` exit with 0.
enum class Result { not_applicable, passed, not_checked, failed };

struct Judgement {
  Result result = Result::not_applicable;
  std::string detail;  ///< who was asked, or what went wrong

  /// Keeps the weightier of the two.
  void add(const Judgement& other);
};

/// Each says what an inspection shows of one slot's GPUs.
class Judge {
 public:
  Judge(const Inventory& inventory, Selection gpus);

  /// The slot's nodes open, and its drivers and runtimes offer its GPUs.
  [[nodiscard]] Judgement works(const Inspection& inspection) const;
  /// No other GPU can be reached. In a container, the other GPUs' nodes may also be absent.
  [[nodiscard]] Judgement is_isolated(const Inspection& inspection) const;
  /// The runtimes that read variables offer exactly the slot's GPUs.
  [[nodiscard]] Judgement selects(const Inspection& inspection) const;

  /// The arguments of `gpuslot inspect`: the vendors whose runtimes offer the slot's GPUs.
  [[nodiscard]] Strings vendor_names() const;
  /// The nodes of every GPU on the host.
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
