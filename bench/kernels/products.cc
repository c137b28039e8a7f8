// Integer products on one thread, in operations per second, counting two per product:
//
//   octavo   the whole step: padding, exact sums, bias and requantization
//   onednn   the bare primitive on a padded input: int32 sums, which saturate without VNNI
//   the rest the whole step on each row of the table that this CPU uses and that can sum it

#include <benchmark/benchmark.h>

#include <algorithm>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "bench/kernels/peak.h"
#include "kernels/onednn/tile_convolution.h"
#include "kernels/parallel.h"
#include "kernels/product/integer_product.h"

namespace octavo {
namespace {

void CountOperations(benchmark::State& state, int64_t products) {
  state.counters["OPS"] = {2.0 * products, benchmark::Counter::kIsIterationInvariantRate};
}

// A bell around zero. As uint8 it is what a ReLU leaves, with a few values in a thousand above 128.
Tensor Bell(DataType type, Shape shape, float deviation) {
  Tensor tensor = Tensor::Allocate({type, std::move(shape)});
  std::mt19937 engine(1);
  std::normal_distribution<float> bell(0, deviation);
  const Quantization format{type};
  std::generate_n(tensor.mutable_data<uint8_t>(), tensor.count(),
                  [&] { return format.Quantize(bell(engine)); });
  return tensor;
}

Tensor Weights(const ProductShape& shape) {
  return Bell(DataType::kInt8, {shape.depth(), shape.channels()}, 32);
}

Tensor Input(const ProductShape& shape) {
  return Bell(DataType::kUint8, {shape.input_count()}, 42);
}

void WholeStep(benchmark::State& state, const ProductShape& shape,
               const product::SumKernel* forced) {
  const product::PackedWeights weights(shape, Weights(shape), {}, {forced});
  const std::string kernel = product::Prepare(weights, shape)->implementation;
  if (forced != nullptr && !kernel.starts_with(forced->name)) {
    return state.SkipWithMessage("the kernel passes this product on");
  }
  const Epilogue epilogue{.output = {DataType::kUint8}};
  const Tensor input = Input(shape);
  const std::vector<int32_t> bias(shape.channels(), 100);
  const std::vector<float> scales(shape.channels(), 1e-3);
  std::vector<uint8_t> output(shape.positions() * shape.channels());
  const ProductOperands operands{
      .input = input.data(), .integer_bias = bias, .scales = scales, .output = output.data()};
  const product::Part part{&shape, &epilogue, operands};
  Workspace workspace;
  state.SetLabel(kernel);
  for ([[maybe_unused]] auto step : state)
    benchmark::DoNotOptimize(product::Run(weights, {&part, 1}, workspace));
  CountOperations(state, shape.positions() * shape.channels() * shape.depth());
}

void BarePrimitive(benchmark::State& state, ProductShape shape) {
  for (WindowAxis& axis : shape.window.axes) axis.input = axis.reach(axis.output);
  const auto convolution = onednn::TileConvolution::Create(shape);
  if (convolution == nullptr) return state.SkipWithMessage("oneDNN has no generated kernel");
  const AlignedBuffer packed = convolution->Pack(Weights(shape).data<int8_t>());
  const Tensor input = Input(shape);
  const AlignedBuffer sums(shape.positions() * shape.channels() * sizeof(int32_t));
  Workspace workspace;
  const absl::Status status = workspace.ParallelFor(1, 1, [&](int64_t /*begin*/, int64_t /*end*/) {
    for ([[maybe_unused]] auto step : state) {
      convolution->Run(input.data<uint8_t>(), packed, sums.data<int32_t>(), workspace);
    }
    return absl::OkStatus();
  });
  if (!status.ok()) return state.SkipWithError(status.ToString());
  CountOperations(state, shape.positions() * shape.channels() * shape.depth());
}

void Register(const std::string& name, const ProductShape& shape) {
  benchmark::RegisterBenchmark(name + "/octavo", WholeStep, shape, nullptr);
  benchmark::RegisterBenchmark(name + "/onednn", BarePrimitive, shape);
  for (const product::SumKernel* kernel : product::SumKernels()) {
    if (!kernel->suits_cpu(onednn::DetectIsa()) || !kernel->can_sum(shape, {})) continue;
    benchmark::RegisterBenchmark(absl::StrCat(name, "/", kernel->name), WholeStep, shape, kernel);
  }
}

void RegisterConv(int size, int inputs, int outputs, int kernel, int stride = 1, int groups = 1) {
  const WindowAttributes attributes{.strides = {stride, stride}, .padding = Padding::kSameLower};
  Register(absl::StrCat(groups > 1 ? "depthwise" : "conv", kernel, "x", kernel, "s", stride, "/",
                        size, "x", size, "x", inputs, "x", outputs),
           {1, *ResolveWindow(attributes, Shape{size, size}, Shape{kernel, kernel}), groups,
            inputs / groups, outputs / groups});
}

void RegisterMatMul(int rows, int depth, int columns) {
  Register(absl::StrCat("matmul/", rows, "x", depth, "x", columns),
           {.batch = rows, .group_inputs = depth, .group_outputs = columns});
}

void RegisterAll() {
  benchmark::RegisterBenchmark("peak", [](benchmark::State& state) {
    int64_t products = 0;
    for ([[maybe_unused]] auto step : state) products = MultiplyAtPeak(onednn::DetectIsa());
    CountOperations(state, products);
  });
  RegisterConv(224, 3, 64, 7, 2);
  for (int size = 56, width = 64; size >= 7; size /= 2, width *= 2) {
    RegisterConv(size, width, width, 3);
    RegisterConv(size, width, 4 * width, 1);
    RegisterConv(size, 4 * width, width, 1);
  }
  RegisterConv(56, 128, 128, 3, 2);
  RegisterConv(112, 16, 96, 1);
  RegisterConv(56, 144, 24, 1);
  RegisterConv(56, 144, 144, 3, 1, 144);
  RegisterConv(112, 96, 96, 3, 2, 96);
  RegisterConv(7, 960, 960, 3, 1, 960);
  RegisterMatMul(16, 384, 1536);
  RegisterMatMul(128, 384, 1536);
  RegisterMatMul(1, 4096, 4096);
  RegisterMatMul(16, 4096, 4096);
}

}  // namespace
}  // namespace octavo

int main(int argc, char** argv) {
  octavo::SetKernelThreads(1);
  const octavo::onednn::Isa& isa = octavo::onednn::DetectIsa();
  benchmark::AddCustomContext("cpu", absl::StrCat(isa.cpu_model, ", ", isa.name));
  benchmark::Initialize(&argc, argv);
  benchmark::SetDefaultTimeUnit(benchmark::kMicrosecond);
  octavo::RegisterAll();
  benchmark::RunSpecifiedBenchmarks();
}
