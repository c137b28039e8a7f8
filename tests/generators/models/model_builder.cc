#include "tests/generators/models/model_builder.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "graph/type_code.h"
#include "tests/generators/models/reference.h"

namespace octavo::testing {
namespace {

constexpr size_t kMaxProbeElements = 6000;
constexpr int64_t kMaxOpenSize = 20;

size_t SlotOf(int64_t shared_size) { return -1 - shared_size; }

Shape Bind(Shape shape, const std::array<int64_t, 4>& sizes) {
  for (int64_t& size : shape) {
    if (size < 0) size = sizes[SlotOf(size)];
  }
  return shape;
}

}  // namespace

ModelBuilder::ModelBuilder(Choices& choices, bool open)
    : choices_(choices), shares_constants_(choices.OneIn(2)) {
  for (const int64_t size : {kBatch, kLength, kWidth, kPast}) {
    if (open && !choices.OneIn(size == kBatch ? 3 : 8)) continue;
    probes_[0][SlotOf(size)] = probes_[1][SlotOf(size)] = choices.Int(1, size == kBatch ? 2 : 11);
  }
}

Id ModelBuilder::Keep(Enclosure first, Enclosure second) {
  RequireDefined(first.rank() == second.rank() && !first.elements.empty() &&
                     second.elements.size() <= kMaxProbeElements,
                 "a probe gives nothing to build on");
  values_[0].push_back(std::move(first));
  values_[1].push_back(std::move(second));
  return static_cast<Id>(values_[0].size() - 1);
}

Id ModelBuilder::Input(DataType type, const Shape& sizes, const Fill& fill) {
  const Id id = Keep(Enclosure::Of(fill(type, Bind(sizes, probes_[0]))),
                     Enclosure::Of(fill(type, Bind(sizes, probes_[1]))));
  inputs_.push_back({id, type, sizes, fill});
  return id;
}

Id ModelBuilder::Constant(const Tensor& tensor) {
  for (const auto& [id, earlier] : model_.constants) {
    if (shares_constants_ && earlier == tensor) return id;
  }
  const Enclosure value = Enclosure::Of(tensor);
  const Id id = Keep(value, value);
  model_.constants[id] = tensor;
  return id;
}

Id ModelBuilder::Add(std::string type, Ids inputs, AttributeMap attributes) {
  while (inputs.back() == kNone) inputs.pop_back();
  ModelNode node{std::move(type), std::move(inputs), std::move(attributes)};
  std::array<std::vector<Enclosure>, 2> results;
  for (const size_t probe : {0, 1}) {
    Operation operation{node, {}, true};
    for (const Id id : node.inputs) {
      operation.inputs.push_back(id == kNone ? nullptr : &values_[probe][id]);
    }
    results[probe] = Evaluate(operation);
    // Only ranges matter here, and widths would grow until they hid those.
    for (Enclosure& result : results[probe]) {
      for (Interval& element : result.elements) element = Interval::Of(element.high, element.high);
    }
  }
  for (size_t i = 0; i < results[0].size(); ++i) {
    node.outputs.push_back(Keep(std::move(results[0][i]), std::move(results[1][i])));
  }
  return model_.nodes.emplace_back(std::move(node)).outputs[0];
}

Id ModelBuilder::CastTo(Id x, DataType type) { return Add("Cast", {x}, {{"to", TypeCode(type)}}); }

bool ModelBuilder::IsOpen(int64_t size) const {
  return size < 0 && probes_[0][SlotOf(size)] != probes_[1][SlotOf(size)];
}

bool ModelBuilder::IsOpen(Id id, int64_t axis) const {
  axis = values_[0][id].Axis(axis);
  return shape(id)[axis] != values_[1][id].shape[axis];
}

int64_t ModelBuilder::FixedSize(Id id, int64_t axis) const {
  RequireValid(!IsOpen(id, axis), "the size is open");
  return shape(id)[values_[0][id].Axis(axis)];
}

Shape ModelBuilder::SizesOf(Id id) const {
  Shape sizes = shape(id);
  for (int64_t axis = 0; axis < rank(id); ++axis) {
    if (!IsOpen(id, axis)) continue;
    for (const int64_t size : {kBatch, kLength, kWidth, kPast}) {
      if (IsOpen(size) && probes_[1][SlotOf(size)] == values_[1][id].shape[axis])
        sizes[axis] = size;
    }
    RequireValid(sizes[axis] < 0, "no input can have that size");
  }
  return sizes;
}

bool ModelBuilder::SameShape(Id a, Id b) const {
  return shape(a) == shape(b) && values_[1][a].shape == values_[1][b].shape;
}

Interval ModelBuilder::RangeOf(Id id) const {
  Interval range;
  for (const std::vector<Enclosure>& probe : values_) {
    for (const Interval& element : probe[id].elements) {
      range = Interval::Of(std::min(range.low, element.low), std::max(range.high, element.high));
    }
  }
  return range;
}

Model ModelBuilder::Finish() {
  std::set<Id> needed = outputs_;
  const auto is_needed = [&](Id id) { return needed.contains(id); };
  Model model;
  for (const ModelNode& node : model_.nodes | std::views::reverse) {
    if (std::ranges::none_of(node.outputs, is_needed)) continue;
    needed.insert(node.inputs.begin(), node.inputs.end());
    model.nodes.insert(model.nodes.begin(), node);
    for (int64_t axis = 0; axis < rank(node.outputs[0]); ++axis) {
      const int64_t size = shape(node.outputs[0])[axis];
      if (!IsOpen(node.outputs[0], axis) && size > 1 && size <= kMaxOpenSize &&
          std::ranges::count(fixed_sizes_, size) == 0) {
        fixed_sizes_.push_back(size);
      }
    }
  }
  for (const auto& [id, tensor] : model_.constants) {
    if (is_needed(id)) model.constants[id] = tensor;
  }
  std::erase_if(inputs_, [&](const InputRule& input) { return !is_needed(input.id); });
  for (const InputRule& input : inputs_) {
    Shape declared = shape(input.id);
    for (size_t axis = 0; axis < declared.size(); ++axis) {
      if (IsOpen(input.sizes[axis])) declared[axis] = -1;
    }
    model.inputs.push_back({input.id, {input.type, declared}});
  }
  for (const Id id : outputs_) model.outputs.push_back({id, {type(id)}});
  return model;
}

int64_t ModelBuilder::AwkwardSize(const Sizes& sizes) {
  const int64_t kind = choices_.Int(0, 11);
  if (kind < 3) return choices_.Among(fixed_sizes_);
  if (kind < 5) return sizes[choices_.Int(0, 3)];
  if (kind < 7) return 1;
  return kind == 7 ? 0 : choices_.Int(2, 13);
}

Request ModelBuilder::MakeRequest(const Sizes& sizes, int64_t seed, bool agreeing) {
  Request request;
  for (const InputRule& input : inputs_) {
    Shape shape = Bind(input.sizes, sizes);
    for (size_t axis = 0; axis < shape.size() && !agreeing; ++axis) {
      if (IsOpen(input.sizes[axis]) && choices_.OneIn(2)) shape[axis] = AwkwardSize(sizes);
    }
    // The requests of a batch should differ in their ranges too.
    Fill fill = input.fill;
    fill.seed += seed;
    if (IsFloat(input.type) && seed % 3 == 1) fill.high /= 2;
    request.push_back(fill(input.type, shape));
  }
  return request;
}

std::vector<Request> ModelBuilder::MakeRequests(int count) {
  std::vector<Request> requests;
  const int64_t probe = choices_.Int(0, count - 1);
  Sizes sizes = probes_[0];
  for (int i = 0; i < count; ++i) {
    // A request that is much like the last one is the likeliest to be mistaken for it.
    const Sizes last = sizes;
    for (const int64_t size : {kBatch, kLength, kWidth, kPast}) {
      int64_t& next = sizes[SlotOf(size)];
      if (!IsOpen(size) || (next != 0 && choices_.OneIn(size == kBatch ? 2 : 3))) continue;
      next = size == kBatch && !choices_.OneIn(3) ? choices_.Int(1, 3) : AwkwardSize(last);
    }
    requests.push_back(i == probe ? MakeRequest(probes_[0], 0, true)
                                  : MakeRequest(sizes, i + 1, !choices_.OneIn(8)));
  }
  return requests;
}

}  // namespace octavo::testing
