#include "graph/plan/size_rules.h"

#include <algorithm>
#include <string>
#include <tuple>

#include "graph/passes/evaluate.h"
#include "graph/passes/specialize.h"

namespace octavo {

class SizeRules::Builder {
 public:
  Builder(SizeRules& rules, const Graph& graph) : rules_(rules), graph_(graph) {}

  void AddInput(const Port& port) {
    const TensorInfo& info = graph_.info(port.value);
    for (size_t axis = 0; port.shape && axis < info.rank(); ++axis) {
      if ((*port.shape)[axis] >= 0) rules_.Fix({info.shape[axis]});
    }
    rules_.inputs_.push_back(Output(port.value));
  }

  void AddNode(const Node& node) {
    const OpTraits traits = node.op->traits();
    const Value& result = graph_.values[node.outputs.front()];
    Rule rule{.op = node.op, .evaluates = result.constant || result.bound};
    bool varies = false;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const bool reads_contents =
          rule.evaluates ? !traits.reads_shape_only : Contains(traits.constant_inputs, i);
      const Term& term = rule.inputs.emplace_back(Input(node.inputs[i], reads_contents));
      varies |= term.bound != kNone || (term.info != kNone && !rules_.IsFixed(term.info));
    }
    if (!varies && !result.bound) {
      for (const ValueId id : node.outputs) rules_.Fix(graph_.info(id).shape);
      return;
    }
    const auto [entry, is_new] = indices_.try_emplace(
        {node.op.get(), rule.inputs, result.constant.has_value(), result.bound.has_value()},
        rules_.rules_.size());
    if (is_new) {
      for (const ValueId id : node.outputs) rule.outputs.push_back(Output(id));
      rules_.rules_.push_back(std::move(rule));
      return;
    }
    const std::vector<Term>& outputs = rules_.rules_[entry->second].outputs;
    for (size_t i = 0; i < outputs.size() && result.bound; ++i) {
      rules_.bound_indices_[node.outputs[i]] = outputs[i].bound;
    }
  }

 private:
  Term Input(ValueId id, bool reads_contents) {
    if (id == kOmitted) return {};
    const Value& value = graph_.values[id];
    Term term{.info = rules_.InfoIndex(value.info)};
    if (!reads_contents) return term;
    (value.bound ? term.bound : term.constant) =
        value.bound ? rules_.BoundIndex(id) : ConstantIndex(value.constant.value());
    return term;
  }

  Term Output(ValueId id) {
    const Value& value = graph_.values[id];
    Term term{.info = rules_.InfoIndex(value.info)};
    if (value.bound) term.bound = rules_.bound_indices_[id] = rules_.bound_count_++;
    if (value.constant) term.constant = ConstantIndex(*value.constant);
    return term;
  }

  // Each layer has its own copy of an axis or index, so small constants match by content.
  int ConstantIndex(const Tensor& tensor) {
    constexpr size_t kSmallBytes = 256;
    const bool is_small = tensor.bytes() <= kSmallBytes;
    const auto [entry, is_new] = constant_indices_.try_emplace(
        {rules_.InfoIndex(tensor.info()), is_small ? nullptr : tensor.data(),
         std::string(tensor.data<char>(), is_small ? tensor.bytes() : 0)},
        static_cast<int>(constants_.size()));
    if (is_new) constants_.push_back(tensor);
    return entry->second;
  }

  friend SizeRules;

  SizeRules& rules_;
  const Graph& graph_;
  std::map<std::tuple<const Op*, std::vector<Term>, bool, bool>, size_t> indices_;
  std::map<std::tuple<int, const void*, std::string>, int> constant_indices_;
  std::vector<Tensor> constants_;
};

class SizeRules::Binder {
 public:
  explicit Binder(const SizeRules& rules)
      : rules_(rules), sizes_(rules.sizes_), bound_(rules.bound_count_) {}

  bool Take(const Term& term, const Tensor& input) {
    if (term.bound != kNone) bound_[term.bound] = CleanCopy(input);
    return Unify(term.info, input.info());
  }

  bool Apply(const Rule& rule) {
    operands_.resize(rule.inputs.size());
    for (size_t i = 0; i < rule.inputs.size(); ++i) Fill(rule.inputs[i], operands_.data()[i]);
    const absl::StatusOr<TensorInfos> infos = rule.op->Infer(operands_);
    if (!infos.ok() || infos->size() != rule.outputs.size()) return false;
    for (size_t i = 0; i < infos->size(); ++i) {
      const TensorInfo& info = (*infos)[i];
      if (!CheckShape(info.shape).ok() || !Unify(rule.outputs[i].info, info)) return false;
    }
    return !rule.evaluates || EvaluateInto(rule, *infos);
  }

  bool Holds(const Check& check) const {
    std::vector<Shape> shapes(check.infos.size());
    for (size_t i = 0; i < shapes.size(); ++i) Fill(check.infos[i], shapes[i]);
    return check.decision.rule(shapes, check.decision.parameter) == check.decision.outcome;
  }

  Binding Finish() && {
    Binding binding{TensorInfos(rules_.infos_.size()), std::move(bound_)};
    for (size_t i = 0; i < binding.infos.size(); ++i) {
      binding.infos[i].type = rules_.infos_[i].type;
      Fill(static_cast<int>(i), binding.infos[i].shape);
    }
    return binding;
  }

 private:
  bool Unify(int index, const TensorInfo& actual) {
    const Info& info = rules_.infos_[index];
    if (info.type != actual.type || info.variables.size() != actual.rank()) return false;
    for (size_t axis = 0; axis < actual.rank(); ++axis) {
      int64_t& size = sizes_[info.variables[axis]];
      if (size == kNone && actual.shape[axis] > 1) size = actual.shape[axis];
      if (size != actual.shape[axis]) return false;
    }
    return true;
  }

  void Fill(int info, Shape& shape) const {
    const std::vector<int>& variables = rules_.infos_[info].variables;
    shape.resize(variables.size());
    for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] = sizes_[variables[axis]];
  }

  void Fill(const Term& term, Operand& operand) const {
    operand.present = term.info != kNone;
    if (!operand.present) {
      operand = {{.shape = {0}}};
      return;
    }
    operand.type = rules_.infos_[term.info].type;
    Fill(term.info, operand.shape);
    operand.constant = term.bound != kNone      ? &bound_[term.bound]
                       : term.constant != kNone ? &rules_.constants_[term.constant]
                                                : nullptr;
  }

  bool EvaluateInto(const Rule& rule, const TensorInfos& infos) {
    bound_bytes_ += rule.op->traits().view ? 0 : TotalBytes(infos);
    if (bound_bytes_ > kMaxBoundBytes) return false;
    absl::StatusOr<std::vector<Tensor>> results = Evaluate(*rule.op, operands_, infos);
    if (!results.ok()) return false;
    for (size_t i = 0; i < results->size(); ++i) {
      const Term& term = rule.outputs[i];
      if (term.bound != kNone) {
        bound_[term.bound] = std::move((*results)[i]);
      } else if ((*results)[i] != rules_.constants_[term.constant]) {
        return false;
      }
    }
    return true;
  }

  const SizeRules& rules_;
  std::vector<int64_t> sizes_;
  std::vector<Tensor> bound_;
  size_t bound_bytes_ = 0;
  Operands operands_;
};

SizeRules::SizeRules(const Graph& graph) {
  Fix({0, 1});
  for (const Value& value : graph.values) {
    if (value.constant) Fix(value.info.shape);
  }
  Builder builder(*this, graph);
  for (const Port& port : graph.inputs) builder.AddInput(port);
  for (const Node& node : graph.nodes) builder.AddNode(node);

  // Folded weights passed through the builder, and must not outlive the graph that holds them.
  constants_.resize(builder.constants_.size());
  for (const Rule& rule : rules_) {
    for (const std::vector<Term>* terms : {&rule.inputs, &rule.outputs}) {
      for (const Term& term : *terms) {
        if (term.constant != kNone) constants_[term.constant] = builder.constants_[term.constant];
      }
    }
  }
  is_built_ = true;
}

void SizeRules::Require(const Decisions& decisions) {
  for (const Decision& decision : decisions.made()) {
    Check check{decision};
    for (const Shape& shape : decision.shapes) check.infos.push_back(InfoIndex({.shape = shape}));
    if (!std::ranges::all_of(check.infos, [this](int info) { return IsFixed(info); }) &&
        std::ranges::find(checks_, decision, &Check::decision) == checks_.end()) {
      checks_.push_back(std::move(check));
    }
  }
}

int SizeRules::InfoIndex(const TensorInfo& info) {
  const auto [entry, is_new] =
      info_indices_.try_emplace({info.type, info.shape}, static_cast<int>(infos_.size()));
  if (!is_new) return entry->second;
  // No rule yields a size that a pass has made up, so the class is then this sample alone.
  if (is_built_ && !std::ranges::all_of(
                       info.shape, [this](int64_t size) { return variables_.contains(size); })) {
    Fix(info.shape);
    for (const auto& [size, variable] : variables_) sizes_[variable] = size;
  }
  Info& added = infos_.emplace_back(info.type);
  for (const int64_t size : info.shape) added.variables.push_back(VariableFor(size));
  return entry->second;
}

int SizeRules::FixedInfoIndex(const TensorInfo& info) {
  Fix(info.shape);
  return InfoIndex(info);
}

std::optional<Binding> SizeRules::Bind(std::span<const Tensor> inputs) const {
  Binder binder(*this);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!binder.Take(inputs_[i], inputs[i])) return std::nullopt;
  }
  if (!std::ranges::all_of(rules_, [&](const Rule& rule) { return binder.Apply(rule); }) ||
      !std::ranges::all_of(checks_, [&](const Check& check) { return binder.Holds(check); })) {
    return std::nullopt;
  }
  return std::move(binder).Finish();
}

int SizeRules::VariableFor(int64_t size) {
  const auto [entry, is_new] = variables_.try_emplace(size, static_cast<int>(sizes_.size()));
  if (is_new) sizes_.push_back(kNone);
  return entry->second;
}

void SizeRules::Fix(const Shape& shape) {
  for (const int64_t size : shape) {
    const int variable = VariableFor(size);
    sizes_[variable] = size;
  }
}

bool SizeRules::IsFixed(int info) const {
  return std::ranges::none_of(infos_[info].variables,
                              [this](int variable) { return sizes_[variable] == kNone; });
}

}  // namespace octavo
