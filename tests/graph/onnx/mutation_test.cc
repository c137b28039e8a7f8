// A damaged model gives an answer or a status, and never a crash or a huge allocation.
// For a longer search: --gtest_filter='*Mutation*' --gtest_shuffle --gtest_repeat=100

#include <fstream>
#include <string>

#include "graph/onnx/problems.h"
#include "kernels/parallel.h"
#include "tests/graph/onnx/models.h"
#include "tests/graph/onnx/mutate.h"
#include "tests/support/status.h"

namespace octavo::testing {
namespace {

constexpr std::string_view kFloatCnn = R"(
    g (float[1,2,6,6] x) => (float[] y, int64[] best)
    <float[2,2,2,2] w = {1,2,3,4,5,6,7,8,1,2,3,4,5,6,7,8}, float[2] b = {1,2}, float six = {6},
     int64[8] pads = {0,0,1,1,0,0,1,1}, float[4] scales = {1,1,2,2}, int64[2] axes = {2,3},
     float[2,2] dense = {1,2,3,4}> {
      padded = Pad<mode = "reflect">(x, pads)
      conv = Conv<pads = [1,0,0,1], strides = [1,1], dilations = [1,1], group = 1>(padded, w, b)
      normal = BatchNormalization(conv, b, b, b, b)
      clipped = Clip(normal, "", six)
      most = MaxPool<kernel_shape = [2,2], strides = [2,2], pads = [0,0,0,0]>(clipped)
      mean = AveragePool<kernel_shape = [3,3], pads = [1,1,1,1]>(most)
      resized = Resize<mode = "linear">(mean, "", scales)
      grown = ConvTranspose<strides = [2,2], output_padding = [0,0]>(most, w)
      joined = Concat<axis = 1>(resized, grown)
      shuffled = DepthToSpace<blocksize = 2>(joined)
      best = ArgMax<axis = 2>(shuffled)
      pooled = ReduceMean<keepdims = 0>(resized, axes)
      logits = Gemm<transB = 1>(pooled, dense, b)
      y = Softmax<axis = 1>(logits)
    })";

constexpr std::string_view kEncoder = R"(
    g (int64[1,4] ids, bool[1,4] mask) => (float[] y)
    <float[3,4] table = {1,2,3,4,5,6,7,8,9,1,2,3}, float[4] gain = {1,2,1,2}, float low = {-99},
     int64[4] heads = {0,0,2,-1}, int64[1] one = {1}, int64[1] three = {3}, int64 zero = {0},
     int64 step = {1}, float two = {2}> {
      embedded = Gather(table, ids)
      size = Shape<start = 1>(ids)
      length = Squeeze(size)
      positions = Range(zero, length, step)
      offsets = Cast<to = 1>(positions)
      placed = Add(embedded, offsets)
      normal = LayerNormalization<axis = -1>(placed, gain, gain)
      split = Reshape(normal, heads)
      queries = Transpose<perm = [0,2,1,3]>(split)
      scores = Einsum<equation = "bhid,bhjd->bhij">(queries, queries)
      masked = Where(mask, scores, low)
      weights = Softmax(masked)
      first = MatMul(weights, queries)
      mixed = Attention<is_causal = 1>(first, queries, queries, mask)
      active = Gelu(mixed)
      squared = Pow(active, two)
      y = Slice(squared, one, three, three, one)
    })";

constexpr std::string_view kIndexing = R"(
    g (float[3,4] x, int64[3,2] at) => (float[] y, float[] z, int64[] order)
    <int64[2] parts = {1,3}, int64[2] repeats = {1,2}, int64[3] wide = {2,1,1}, int64[1] k = {2},
     int64 axis = {1}, float[2] values = {0,1}> {
      left, right = Split<axis = 1>(x, parts)
      tiled = Tile(left, repeats)
      picked = GatherElements<axis = 1>(right, at)
      scattered = ScatterElements<axis = 1, reduction = "add">(right, at, tiled)
      points = GatherND<batch_dims = 0>(scattered, at)
      placed = ScatterND(x, at, points)
      expanded = Expand(placed, wide)
      triangle = Trilu<upper = 0>(expanded, axis)
      summed = CumSum(triangle, axis)
      y, order = TopK<axis = -1>(summed, k)
      hot = OneHot<axis = 1>(at, k, values)
      column = Unsqueeze(picked, k)
      product = Mul(hot, column)
      z = Flatten<axis = 2>(product)
    })";

constexpr std::string_view kQdq = R"(
    g (float[1,2,4,4] x) => (float[] y)
    <float s = {0.1}, uint8 z = {128}, int8[2,2,2,2] w = {1,2,3,4,5,6,7,8,127,127,3,4,5,6,7,-128},
     float[2] ws = {0.1,0.2}, int8[2] wz = {0,0}, int32[2] b = {5,-5}, float[2] bs = {0.01,0.02},
     int8[2,2] dense = {1,-2,3,4}> {
      xq = QuantizeLinear(x, s, z)
      xf = DequantizeLinear(xq, s, z)
      wf = DequantizeLinear<axis = 0>(w, ws, wz)
      bf = DequantizeLinear<axis = 0>(b, bs)
      conv = Conv<pads = [1,1,0,0], strides = [1,1], dilations = [1,1], group = 1>(xf, wf, bf)
      cq = QuantizeLinear(conv, s, z)
      cf = DequantizeLinear(cq, s, z)
      sum = Add(cf, xf)
      active = Relu(sum)
      aq = QuantizeLinear(active, s, z)
      af = DequantizeLinear(aq, s, z)
      most = MaxPool<kernel_shape = [2,2]>(af)
      mq = QuantizeLinear(most, s, z)
      mf = DequantizeLinear(mq, s, z)
      gate = Sigmoid(mf)
      gq = QuantizeLinear(gate, s, z)
      gf = DequantizeLinear(gq, s, z)
      pooled = GlobalAveragePool(gf)
      flat = Flatten(pooled)
      fq = QuantizeLinear(flat, s, z)
      ff = DequantizeLinear(fq, s, z)
      df = DequantizeLinear<axis = 0>(dense, ws, wz)
      y = Gemm<transB = 1>(ff, df, bf)
    })";

constexpr std::string_view kQOperator = R"(
    g (uint8[1,2,4,4] x) => (uint8[] y)
    <float s = {0.1}, uint8 z = {128}, int8[2,1,2,2] w = {1,2,3,4,127,127,7,-128},
     float[2] ws = {0.1,0.2}, int8[2] wz = {0,0}, int32[2] b = {5,-5}, int8[2,2] dense = {1,-2,3,4}> {
      conv = QLinearConv<pads = [1,1,0,0], strides = [1,1], group = 2>(x, s, z, w, ws, wz, s, z, b)
      sum = com.microsoft.QLinearAdd(conv, s, z, x, s, z, s, z)
      active = com.microsoft.QLinearLeakyRelu<alpha = 0.1>(sum, s, z, s, z)
      joined = com.microsoft.QLinearConcat<axis = 2>(s, z, active, s, z, x, s, z)
      mean = com.microsoft.QLinearAveragePool<kernel_shape = [2,2]>(joined, s, z, s, z)
      pooled = com.microsoft.QLinearGlobalAveragePool<channels_last = 0>(mean, s, z, s, z)
      flat = Flatten(pooled)
      hidden = QLinearMatMul(flat, s, z, dense, ws, wz, s, z)
      logits = com.microsoft.QGemm<transB = 1>(hidden, s, z, dense, ws, wz, b, s, z)
      y = com.microsoft.QLinearSoftmax<axis = 1, opset = 13>(logits, s, z, s, z)
    })";

constexpr std::string_view kDynamic = R"(
    g (float[1,2,3,3] x) => (float[] y)
    <uint8[2,2,2,2] w = {1,2,3,4,5,6,7,8,255,255,3,4,5,6,7,0}, uint8 wz = {9}, float ws = {0.1},
     int8[2,3] dense = {1,-2,3,4,127,-128}, int8[3] dz = {0,1,0}, float[3] bias = {1,2,3}> {
      xq, xs, xz = DynamicQuantizeLinear(x)
      sums = ConvInteger<strides = [1,1], pads = [0,0,0,0]>(xq, w, xz, wz)
      real = Cast<to = 1>(sums)
      scale = Mul(xs, ws)
      conv = Mul(real, scale)
      cq, cs, cz = DynamicQuantizeLinear(conv)
      products = MatMulInteger(cq, dense, cz, dz)
      wide = Cast<to = 1>(products)
      both = Mul(cs, ws)
      scaled = Mul(wide, both)
      y = Add(scaled, bias)
    })";

constexpr std::string_view kSampling = R"(
    g (float[2,2,3,4] x, float[2,3,2,2] grid, float[2,4] regions) => (float[] y)
    <int64[2] images = {1,0}> {
      warped = GridSample<mode = "cubic", padding_mode = "reflection", align_corners = 1>(x, grid)
      again = GridSample(warped, grid)
      y = RoiAlign<output_height = 2, output_width = 3, spatial_scale = 2.0>(again, regions, images)
    })";

constexpr std::string_view kControlFlow = R"(
    g (float[1,3,4] x) => (float[] y, float[] z, int64[] found)
    <int64 two = {2}, float half = {0.5}, bool[3] keep = {1,0,1}, int64[2] parts = {1,3}> {
      scores = Transpose<perm = [0,2,1]>(x)
      kept = NonMaxSuppression<center_point_box = 1>(x, scores, two, half, half)
      values, firsts = Unique<axis = 0, sorted = 0>(kept)
      found = NonZero(values)
      rows = Compress<axis = 1>(x, keep)
      pieces = SplitToSequence<axis = 2>(rows, parts)
      grown, z = Loop<body = b (int64 i, bool go, seq(float) s)
                          => (bool go, seq(float) t, float[] out) {
        item = SequenceAt(s, i)
        t = SequenceInsert(s, item)
        top = ReduceMax(item)
        large = Greater(top, half)
        out = If<then_branch = p () => (float[] a) { a = Neg(x) },
                 else_branch = q () => (float[] x) {}>(large)
      }>(two, "", pieces)
      fewer = SequenceErase(grown, two)
      joined = ConcatFromSequence<axis = -1>(fewer)
      last, y = Scan<num_scan_inputs = 1, scan_input_axes = [2], scan_output_directions = [1],
                     body = c (float[] s, float[] v) => (float[] t, float[] t) {
        t = local.Plus(s, v)
      }>(half, joined)
    }
    <domain: "local", opset_import: ["" : 23]> Plus (a, b) => (c) { c = Add(a, b) })";

// Counts memory that was reserved and never touched, too.
int64_t PeakAddressSpaceKib() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "VmPeak:";) {
  }
  int64_t kib = 0;
  status >> kib;
  return kib;
}

void ExpectSurvivesMutation(std::string_view graph) {
  constexpr int kMutants = 1500;
  SetKernelThreads(1);
  const int seed = GTEST_FLAG_GET(shuffle) ? ::testing::UnitTest::GetInstance()->random_seed() : 0;
  Random random(seed);
  const onnx::ModelProto model = ParseModel(graph, 23);
  ASSERT_OK(LoadAndRun(model.SerializeAsString(), random));
  const int64_t peak_kib = PeakAddressSpaceKib();
  ASSERT_GT(peak_kib, 0);

  int answered = 0;
  for (int i = 0; i < kMutants; ++i) {
    const absl::Status status = LoadAndRun(Mutate(model, random), random);
    SCOPED_TRACE(absl::StrCat("mutant ", i, ": ", status.ToString()));
    ASSERT_NE(status.message(), "out of memory");
    ASSERT_FALSE(absl::IsInternal(status));
    ASSERT_TRUE(onnx_import::IsUtf8(status.message()));
    // Folding constants at load may take 256 MiB, and a plan may reorder them.
    ASSERT_LT(PeakAddressSpaceKib() - peak_kib, 1 << 20);
    answered += status.ok() ? 1 : 0;
  }
  // The changes must be mild enough to reach the kernels, and harsh enough to reach the checks.
  EXPECT_GT(answered, kMutants / 10);
  EXPECT_LT(answered, kMutants * 9 / 10);
}

TEST(Mutation, AHugeStrideCroppedToATinyOutputCostsNothing) {
  const auto graph = Import(ParseModel(R"(
      g (float[1,1,2] x) => (float[] y) <float[1,1,1] w = {1}> {
        y = ConvTranspose<strides = [1073741823], output_shape = [4]>(x, w)
      })"));
  const auto y = RunImported(graph, {Tensor::Of<float>({1, 1, 2}, {1, 2})});
  ASSERT_OK(y);
  // The crop lies in the gap between the two inputs.
  EXPECT_EQ(*y, Tensor::Of<float>({1, 1, 4}, {0, 0, 0, 0}));
}

TEST(Mutation, FloatCnn) { ExpectSurvivesMutation(kFloatCnn); }
TEST(Mutation, Encoder) { ExpectSurvivesMutation(kEncoder); }
TEST(Mutation, Indexing) { ExpectSurvivesMutation(kIndexing); }
TEST(Mutation, Qdq) { ExpectSurvivesMutation(kQdq); }
TEST(Mutation, QOperator) { ExpectSurvivesMutation(kQOperator); }
TEST(Mutation, Dynamic) { ExpectSurvivesMutation(kDynamic); }
TEST(Mutation, Sampling) { ExpectSurvivesMutation(kSampling); }
TEST(Mutation, ControlFlow) { ExpectSurvivesMutation(kControlFlow); }

}  // namespace
}  // namespace octavo::testing
