// The contract between an operator and the planner.
//
// An Op is immutable and holds only typed attributes. The passes rewrite a graph once for a class
// of shapes. For each new shape the planner then calls Infer with the model's own shapes and
// Compile with the shapes as stored, so both should take about a microsecond. The resulting Kernel
// computes one request, so an operator never sees a neighbour's data unless it asks to.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/errors.h"
#include "kernels/tensor.h"

namespace octavo {

class Stop;
class WeightCache;
class Workspace;

// An input as the planner knows it. Its shape has passed CheckShape.
struct Operand : TensorInfo {
  // The contents, if they are the same for every request of the class, or this is one of
  // OpTraits::constant_inputs. Copy the Tensor to keep it.
  const Tensor* constant = nullptr;
  // False for an omitted optional input.
  bool present = false;
};

// A node's inputs. Reading past the end gives an omitted one.
class Operands : public std::vector<Operand> {
 public:
  const Operand& operator[](size_t index) const {
    static const Operand kOmitted{{.shape = {0}}};
    return index < size() ? data()[index] : kOmitted;
  }
};

using TensorInfos = std::vector<TensorInfo>;

// A set of input positions. The last bit stands for every later position too.
using InputSet = uint32_t;
inline constexpr InputSet kAllInputs = ~InputSet{0};
template <typename... Index>
constexpr InputSet Inputs(Index... index) {
  return ((InputSet{1} << index) | ...);
}
constexpr bool Contains(InputSet set, size_t index) {
  return ((set >> std::min<size_t>(index, 31)) & 1) != 0;
}

// The order in which an operator's data inputs and outputs may have their axes stored.
enum class Layout : uint8_t {
  // As the model states them.
  kPlain,
  // Any order, the same for all; a lower-rank data input first gains leading axes of size 1. Used
  // only when every output has the rank of the widest data input.
  kAny,
  // Always [batch, spatial..., channel].
  kChannelsLast,
};

// What the planner may assume. Each default is the safe answer.
struct OpTraits {
  // The inputs that `layout`, `elementwise` and `selects_elements` speak of.
  InputSet data_inputs = Inputs(0);
  // The inputs whose contents Infer or Compile needs. The planner computes them beforehand, in an
  // earlier stage if they depend on a request's data.
  InputSet constant_inputs = 0;
  Layout layout = Layout::kPlain;
  // Each output element depends only on the data inputs' elements at its own, broadcast, position.
  // Between two quantizations a group of such operators becomes one table look-up.
  bool elementwise = false;
  // Each output element is a copy of some data input element, chosen by position or as a maximum,
  // and 8-bit inputs work. The operator then runs on quantized values directly.
  bool selects_elements = false;
  // The only output has the bytes of input 0. It takes no step, and Compile is never called.
  bool view = false;
  // The kernel ignores its inputs' contents, so the planner runs it at once, on null pointers.
  bool reads_shape_only = false;
};

struct CompileArgs {
  // Shapes as stored, which differ from Infer's unless the layout is kPlain.
  Operands inputs;
  TensorInfos outputs;
  // Stored axis i is the model's axis order[i]. Empty when they are the same.
  Permutation order;
  // For packed weights, which the plans of one model share.
  WeightCache* weights = nullptr;
  // Where Once keeps its result, if anywhere.
  std::shared_ptr<const void>* memo = nullptr;

  // Calls `make`, which returns StatusOr<shared_ptr<const T>>, for the first shapes of a class, and
  // gives its result to the same node at all later ones, without a lock. So the result may depend
  // only on the op, types, ranks, which sizes are 0 or 1, and constants outside `constant_inputs`.
  // A Compile may call this once.
  template <typename T, typename Make>
  absl::StatusOr<std::shared_ptr<const T>> Once(Make make) const {
    if (memo != nullptr && *memo != nullptr) return std::static_pointer_cast<const T>(*memo);
    absl::StatusOr<std::shared_ptr<const T>> made = make();
    if (memo != nullptr && made.ok()) *memo = *made;
    return made;
  }

  // Where a non-negative axis of the model lies in the stored shapes.
  int StoredAxis(int axis) const {
    return order.empty() ? axis : static_cast<int>(Inverse(order)[axis]);
  }
};

struct RunArgs {
  // Aligned for their type only, and not to be read past their end. Null if omitted.
  std::span<const void* const> inputs;
  // Never overlap the inputs.
  std::span<void* const> outputs;
  // Kernel::scratch_bytes of memory, aligned to a cache line.
  void* scratch = nullptr;
  // For working memory whose size Compile cannot know.
  Workspace* workspace = nullptr;
  // To be polled by a kernel whose time can grow faster than its tensors. May be null.
  const Stop* stop = nullptr;

  template <typename T = std::byte>
  const T* input(size_t index) const {
    return index < inputs.size() ? static_cast<const T*>(inputs[index]) : nullptr;
  }
  template <typename T = std::byte>
  T* output(size_t index = 0) const {
    return static_cast<T*>(outputs[index]);
  }
};

// A kernel that can serve several requests in one call, and so read its weights once.
class MergingKernel {
 public:
  struct Part {
    const MergingKernel* kernel;
    RunArgs args;
  };

  virtual ~MergingKernel() = default;

  // Kernels with the same key merge, whatever their shapes and plans.
  virtual const void* key() const = 0;
  // Gives each part the bytes that it would get alone. Parts share their scratch and workspace.
  // After a failure the executor runs each alone, to find whose it is.
  virtual absl::Status RunTogether(std::span<const Part> parts) const = 0;
};

struct Kernel {
  // Called from several workers at once. Fails only for bad data, such as an index out of range,
  // which fails that request alone.
  std::function<absl::Status(const RunArgs&)> run;
  size_t scratch_bytes = 0;
  // For `octavo explain`: the code that runs, and how it keeps its sums exact.
  std::string implementation = "loop";
  std::string exactness;
  // Null if a batch would save nothing.
  std::shared_ptr<const MergingKernel> merging;
};

class Op {
 public:
  virtual ~Op() = default;

  // ONNX's name wherever the inputs mean what they do in its latest opset; passes match on it.
  virtual std::string_view name() const = 0;
  virtual OpTraits traits() const { return {}; }

  // Checks everything that types, shapes and constant inputs can get wrong, and allocates nothing
  // that grows with a shape. The planner bounds the results and adds the node to any error.
  virtual absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const = 0;

  // Not called when every output is empty.
  virtual absl::StatusOr<Kernel> Compile(const CompileArgs& /*args*/) const {
    return absl::InternalError("the operator has no kernel");
  }
};

using OpPtr = std::shared_ptr<const Op>;

}  // namespace octavo
