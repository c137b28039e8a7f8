#include "graph/plan/shape_class.h"

#include <algorithm>
#include <utility>

#include "graph/passes/evaluate.h"
#include "graph/passes/fold_constants.h"
#include "graph/passes/layout.h"
#include "graph/passes/pipeline.h"
#include "graph/passes/specialize.h"
#include "kernels/parallel.h"

namespace octavo {
namespace {

constexpr size_t kCacheBytes = size_t{8} << 20;
constexpr size_t kBytesPerStep = 2048;
constexpr size_t kBytesPerRule = 256;

absl::Status Rewrite(Graph& graph, bool fuse, bool keep_layouts, SharedConstants& shared,
                     Decisions& decisions) {
  if (fuse) {
    ABSL_RETURN_IF_ERROR(Fuse(graph, shared, decisions));
  }
  ABSL_RETURN_IF_ERROR(FoldRemainingConstants(graph, shared));
  AssignLayouts(graph, keep_layouts, decisions);
  return FoldRemainingConstants(graph, shared);
}

// Of the constants that Specialize has made and that the graph still reads.
size_t OwnConstantBytes(const Graph& graph, const std::vector<ValueId>& folded) {
  size_t bytes = 0;
  for (const ValueId id : folded) bytes += graph.constant(id) ? graph.info(id).bytes() : 0;
  return bytes;
}

}  // namespace

absl::Status CheckOutputSize(std::span<const std::string> names, const TensorInfos& infos,
                             size_t limit) {
  size_t bytes = 0;
  for (size_t i = 0; i < infos.size(); ++i) {
    bytes += names[i].empty() ? 0 : infos[i].bytes();
    if (bytes > limit) {
      return absl::ResourceExhaustedError(
          absl::StrCat("output '", names[i], "' would be ", FormatInfo(infos[i]),
                       ", which brings the reply to ", bytes, " bytes; the limit is ", limit));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckWorkingMemory(size_t bytes, size_t limit, std::string_view user) {
  if (bytes <= limit) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat(user, " would need ", bytes, " bytes of working memory; the limit is ", limit));
}

ShapeClass::ShapeClass(const Graph& specialized, const Context& context)
    : context_(context), threads_(KernelThreads()), rules_(specialized) {
  for (const Port& port : specialized.outputs) output_names_.push_back(port.name);
}

absl::StatusOr<Plan> ShapeClass::Compile(Graph graph, std::span<const Tensor> sample,
                                         const std::vector<bool>& steady, const Context& context) {
  const ProgramOptions& options = context.options;
  ABSL_RETURN_IF_ERROR(Specialize(graph, sample, steady));
  const std::shared_ptr<ShapeClass> made(new ShapeClass(graph, context));
  TensorInfos outputs;
  for (const Port& port : graph.outputs) outputs.push_back(graph.info(port.value));
  ABSL_RETURN_IF_ERROR(CheckOutputSize(made->output_names_, outputs, options.max_output_bytes));
  std::vector<ValueId> folded;
  for (const Node& node : graph.nodes) {
    if (!node.op->traits().view)
      folded.insert(folded.end(), node.outputs.begin(), node.outputs.end());
  }
  RemoveKnownNodes(graph);
  std::erase_if(folded, [&](ValueId id) { return graph.constant(id) == nullptr; });

  SharedConstants shared{context.weights};
  Decisions decisions;
  ABSL_RETURN_IF_ERROR(Rewrite(graph, options.fuse, options.keep_layouts, shared, decisions));
  made->shared_constants_ = std::move(shared.entries);
  made->rules_.Require(decisions);
  made->Flatten(graph);
  made->bytes_ = OwnConstantBytes(graph, folded) + kBytesPerStep * (made->makers_.size() + 1) +
                 kBytesPerRule * made->rules_.rule_count();

  std::optional<Binding> binding = made->rules_.Bind(sample);
  if (!binding) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the values that decide shapes may take ", kMaxBoundBytes, " bytes together"));
  }
  made->memos_.resize(made->makers_.size());
  return made->MakePlan(*std::move(binding), &made->memos_);
}

std::optional<absl::StatusOr<Plan>> ShapeClass::Bind(std::span<const Tensor> inputs) const {
  std::optional<Binding> binding = rules_.Bind(inputs);
  if (!binding) return std::nullopt;
  return MakePlan(*std::move(binding), nullptr);
}

void ShapeClass::Flatten(Graph& graph) {
  std::vector<int> buffers(graph.values.size(), Slot::kNone);
  // Makers point at the sources' constants.
  sources_.reserve(graph.values.size());
  const auto use = [&](ValueId id) -> Slot {
    if (id == kOmitted) return {};
    const Value& value = graph.values[id];
    const int info =
        value.constant ? rules_.FixedInfoIndex(value.info) : rules_.InfoIndex(value.info);
    if (buffers[id] == Slot::kNone) {
      buffers[id] = static_cast<int>(sources_.size());
      sources_.push_back({value.constant,
                          value.bound ? rules_.BoundIndex(id) : Slot::kNone,
                          info,
                          {.first_step = makers_.size()}});
    }
    sources_[buffers[id]].lifetime.last_step = makers_.size();
    return {info, buffers[id]};
  };

  for (const Port& port : graph.inputs) inputs_.push_back(use(port.value));
  for (Node& node : graph.nodes) {
    const OpTraits traits = node.op->traits();
    if (traits.view) {
      buffers[node.outputs[0]] = use(node.inputs[0]).buffer;
      continue;
    }
    Maker maker{.form = {.op = std::string(node.op->name()),
                         .sources = std::move(node.sources),
                         .note = std::move(node.note)},
                .op = node.op,
                .order = node.order};
    for (const ValueId id : node.inputs) {
      const bool is_needed = Contains(traits.constant_inputs, maker.form.inputs.size());
      const Slot slot = maker.form.inputs.emplace_back(use(id));
      maker.constants.push_back(graph.constant(id) ? &*sources_[slot.buffer].constant : nullptr);
      maker.bound.push_back(id != kOmitted && is_needed ? sources_[slot.buffer].bound
                                                        : Slot::kNone);
    }
    for (const ValueId id : node.outputs) maker.form.outputs.push_back(use(id));
    if (TotalBytes(InfosOf(graph, node.outputs)) > 0) makers_.push_back(std::move(maker));
  }
  for (const Port& port : graph.outputs) outputs_.push_back(use(port.value));
}

absl::StatusOr<Plan> ShapeClass::MakePlan(Binding binding, Memos* new_memos) const {
  const ProgramOptions& options = context_.options;
  Plan plan{.shape_class = shared_from_this(),
            .inputs = inputs_,
            .outputs = outputs_,
            .infos = std::move(binding.infos),
            .bound = std::move(binding.bound)};
  for (const Slot& slot : outputs_) plan.output_infos.push_back(plan.infos[slot.info]);
  ABSL_RETURN_IF_ERROR(CheckOutputSize(output_names_, plan.output_infos, options.max_output_bytes));
  PlaceBuffers(plan);
  ABSL_RETURN_IF_ERROR(
      CheckWorkingMemory(plan.arena_bytes, options.max_arena_bytes, "the request"));
  ABSL_RETURN_IF_ERROR(MakeKernels(plan, new_memos));
  return plan;
}

void ShapeClass::PlaceBuffers(Plan& plan) const {
  std::vector<Lifetime> lifetimes;
  lifetimes.reserve(sources_.size());
  for (const Source& source : sources_) {
    if (!source.is_in_arena()) continue;
    lifetimes.emplace_back(source.lifetime).bytes = plan.infos[source.info].bytes();
  }
  plan.arena_bytes = LayOutArena(lifetimes);
  plan.buffers.reserve(sources_.size());
  auto placed = lifetimes.begin();
  for (const Source& source : sources_) {
    if (source.is_in_arena()) {
      plan.buffers.push_back({.offset = placed++->offset});
    } else {
      plan.buffers.push_back(
          {(source.constant ? *source.constant : plan.bound[source.bound]).data()});
    }
  }
}

absl::Status ShapeClass::MakeKernels(Plan& plan, Memos* new_memos) const {
  // One set of arguments serves every step, so that its shapes are not allocated again.
  CompileArgs args{.weights = &context_.weights};
  size_t weight_bytes = 0;
  plan.steps.reserve(makers_.size());
  for (const Maker& maker : makers_) {
    const StepForm& form = maker.form;
    args.inputs.resize(form.inputs.size());
    size_t constant_bytes = 0;
    for (size_t i = 0; i < form.inputs.size(); ++i) {
      static const TensorInfo& omitted = *new TensorInfo{.shape = {0}};
      Operand& operand = args.inputs.data()[i];
      operand.present = form.inputs[i].info != Slot::kNone;
      static_cast<TensorInfo&>(operand) =
          operand.present ? plan.infos[form.inputs[i].info] : omitted;
      operand.constant =
          maker.bound[i] == Slot::kNone ? maker.constants[i] : &plan.bound[maker.bound[i]];
      if (maker.constants[i] != nullptr) constant_bytes += operand.bytes();
    }
    args.outputs.resize(form.outputs.size());
    for (size_t i = 0; i < form.outputs.size(); ++i)
      args.outputs[i] = plan.infos[form.outputs[i].info];
    args.order = maker.order;
    std::shared_ptr<const void> memo = memos_[plan.steps.size()];
    args.memo = new_memos != nullptr ? &(*new_memos)[plan.steps.size()] : &memo;

    absl::StatusOr<Kernel> kernel = maker.op->Compile(args);
    if (!kernel.ok()) return WithContext(kernel.status(), form.label());
    ABSL_RETURN_IF_ERROR(CheckWorkingMemory(plan.arena_bytes + kernel->scratch_bytes,
                                            context_.options.max_arena_bytes, form.label()));
    plan.scratch_bytes = std::max(plan.scratch_bytes, kernel->scratch_bytes);
    if (kernel->merging != nullptr) {
      ++plan.merging_steps;
      weight_bytes += constant_bytes;
    }
    plan.steps.push_back({&form, *std::move(kernel)});
  }
  plan.useful_batch_bytes = std::max(kCacheBytes, weight_bytes / 2);
  return absl::OkStatus();
}

}  // namespace octavo
