// Decides whether a request is of a sample's class of shapes, and works out its sizes if so.
//
// Every distinct size of the sample is a variable, except 0, 1 and those of constants. Each node
// gives a rule: its op's Infer, on shapes made of those variables. The first rule to yield a
// variable sets it, and later ones must agree. Equal rules are kept once, so a model's layers,
// which repeat the same shapes, cost what one does. Immutable once built.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "graph/graph.h"
#include "graph/passes/decisions.h"

namespace octavo {

// What one request makes of a class's variables.
struct Binding {
  // By SizeRules::InfoIndex.
  TensorInfos infos;
  // By SizeRules::BoundIndex.
  std::vector<Tensor> bound;
};

class SizeRules {
 public:
  // The graph has just been through Specialize.
  explicit SizeRules(const Graph& graph);

  // These are for the rewritten graph, before any call to Bind.
  void Require(const Decisions& decisions);
  int InfoIndex(const TensorInfo& info);
  int FixedInfoIndex(const TensorInfo& info);
  int BoundIndex(ValueId id) const { return bound_indices_.at(id); }

  // Empty if the request is of another class, or invalid.
  std::optional<Binding> Bind(std::span<const Tensor> inputs) const;

  size_t rule_count() const { return rules_.size(); }

 private:
  static constexpr int kNone = -1;

  struct Info {
    DataType type;
    std::vector<int> variables;
  };

  // A rule's input or output, or a request's input. The info of an omitted one is kNone.
  struct Term {
    int info = kNone;
    // At most one of these has the contents. An output must equal its `constant`.
    int bound = kNone;
    int constant = kNone;

    auto operator<=>(const Term&) const = default;
  };

  struct Rule {
    OpPtr op;
    std::vector<Term> inputs;
    std::vector<Term> outputs;
    bool evaluates = false;
  };

  struct Check {
    Decision decision;
    std::vector<int> infos;
  };

  class Binder;
  class Builder;

  int VariableFor(int64_t size);
  void Fix(const Shape& shape);
  bool IsFixed(int info) const;

  // The sample's size if it cannot vary, or else kNone.
  std::vector<int64_t> sizes_;
  absl::flat_hash_map<int64_t, int> variables_;
  std::vector<Info> infos_;
  std::map<std::pair<DataType, Shape>, int> info_indices_;
  std::vector<Tensor> constants_;
  absl::flat_hash_map<ValueId, int> bound_indices_;
  int bound_count_ = 0;
  bool is_built_ = false;

  std::vector<Term> inputs_;
  std::vector<Rule> rules_;
  std::vector<Check> checks_;
};

}  // namespace octavo
