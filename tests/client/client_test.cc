// tests/e2e/test_cpp_sdk.py starts the servers, and names them in the variables read here.
#include "octavo/client.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>
#include <fstream>
#include <future>
#include <iterator>

#include "absl/log/die_if_null.h"
#include "tests/support/status.h"

namespace octavo::client {
namespace {

using Code = absl::StatusCode;
using Outputs = std::vector<Tensor>;
using testing::Fails;

std::string Variable(const char* name) { return ABSL_DIE_IF_NULL(std::getenv(name)); }

Client Connect(const char* server = "PLAIN_SERVER", const ClientOptions& options = {}) {
  return Client::Create(Variable(server), options).value();
}

std::string Secret(const std::string& name) {
  std::ifstream file(Variable("PKI") + "/" + name);
  return {std::istreambuf_iterator<char>(file), {}};
}

Tensors Images(int64_t count, float pixel = 0) {
  return {{"image", Tensor::Of(std::vector(count * 64, pixel), {count, 1, 8, 8})}};
}

v1::Operation Product(const v1::Operand& a, const Tensor& b) {
  v1::Operation operation;
  *operation.mutable_mat_mul_integer()->mutable_a() = a;
  *operation.mutable_mat_mul_integer()->mutable_b() = Constant(b);
  return operation;
}

// y = x * weights, for a vector x.
v1::Program ProductProgram(const Tensor& weights) {
  v1::Program program;
  v1::ProgramInput& x = *program.add_inputs();
  x.set_name("x");
  x.set_type(v1::DATA_TYPE_UINT8);
  x.add_shape(weights.shape[0]);
  *program.add_operations() = Product(Named("x"), weights);
  program.mutable_operations(0)->add_outputs("y");
  program.add_outputs("y");
  return program;
}

template <typename T>
Callback<T> Into(std::future<absl::StatusOr<T>>& future) {
  std::promise<absl::StatusOr<T>> promise;
  future = promise.get_future();
  return [promise = std::move(promise)](auto result) mutable { promise.set_value(result); };
}

TEST(Tensor, KeepsItsTypeAndBytes) {
  const Tensor tensor = Tensor::Of<int16_t>({1, -2});
  EXPECT_EQ(tensor, (Tensor{DataType::kInt16, {2}, std::string("\1\0\xFE\xFF", 4)}));
  EXPECT_EQ(tensor.Values<int16_t>().value(), (std::vector<int16_t>{1, -2}));
  EXPECT_TRUE(Fails(tensor.Values<uint16_t>(), Code::kInvalidArgument, "INT16, not UINT16"));
  EXPECT_TRUE(Fails(Tensor{DataType::kInt16, {1}, "abc"}.Values<int16_t>(), Code::kInvalidArgument,
                    "3 bytes"));
  EXPECT_EQ(Tensor::Scalar(true), (Tensor{DataType::kBool, {}, "\1"}));
  const std::vector<bool> flags = {true, false, true};
  EXPECT_EQ(Tensor::Of(flags).Values<bool>().value(), flags);
}

TEST(Client, GivesMetadataAndReadiness) {
  const Client client = Connect();
  EXPECT_OK(client.CheckLive());
  EXPECT_OK(client.CheckReady());
  EXPECT_OK(client.CheckModelReady("digits"));
  EXPECT_TRUE(Fails(client.CheckModelReady("digits", {"2"}), Code::kUnavailable, "not ready"));
  EXPECT_EQ(client.GetServerMetadata().value().name, "octavo");
  const ModelMetadata metadata = client.GetModelMetadata("digits").value();
  EXPECT_EQ(metadata.versions, std::vector<std::string>{"1"});
  EXPECT_EQ(metadata.inputs.at(0), (TensorMetadata{"image", DataType::kFloat32, {-1, 1, 8, 8}}));
  EXPECT_TRUE(Fails(client.GetModelMetadata("absent"), Code::kNotFound, "absent"));
  EXPECT_TRUE(client.ListModels().value().at(0).ready);
}

TEST(Client, CallbacksGetTheirOwnAnswersAndOutliveTheClient) {
  std::vector<std::future<absl::StatusOr<Tensors>>> replies(17);
  for (int i = 0; i < 17; ++i) Connect().Infer("digits", Images(1, i), {}, Into(replies[i]));
  for (int i = 0; i < 17; ++i) {
    EXPECT_EQ(replies[i].get().value(), Connect().Infer("digits", Images(1, i)).value());
  }
  Connect().Infer("absent", Images(1), {}, Into(replies[0]));
  EXPECT_TRUE(Fails(replies[0].get(), Code::kNotFound, "absent"));
}

TEST(Client, OperationsAndProgramsTakeCallbacks) {
  const Tensor x = Tensor::Of<uint8_t>({255, 2});
  const Tensor weights = Tensor::Of<int8_t>({2, -3});
  std::vector<std::future<absl::StatusOr<Outputs>>> replies(3);
  Connect().Run(Product(Constant(x), weights), {}, Into(replies[0]));
  Connect().Run(ProductProgram(weights), {{"x", x}}, {}, Into(replies[1]));
  Connect().Prepare(ProductProgram(weights)).value().Run({{"x", x}}, {}, Into(replies[2]));
  for (auto& reply : replies) EXPECT_EQ(reply.get().value(), Outputs{Tensor::Scalar(504)});
}

TEST(Client, AReplyMayPassFourMegabytes) {
  const std::vector<int8_t> ones(1500, 1);
  const auto product = Product(Constant(Tensor::Of(ones, {1500, 1})), Tensor::Of(ones, {1, 1500}));
  EXPECT_TRUE(Connect().Run(product).value().at(0) ==
              Tensor::Of(std::vector(1500 * 1500, 1), {1500, 1500}));
}

TEST(Client, ACallsTimeoutOverridesTheClients) {
  const Client client = Connect("PLAIN_SERVER", {.timeout = absl::ZeroDuration()});
  EXPECT_TRUE(Fails(client.Infer("digits", Images(1)), Code::kDeadlineExceeded, "no time"));
  EXPECT_OK(client.Infer("digits", Images(1), {.timeout = absl::Minutes(1)}));
}

TEST(Client, ADeadlineEndsACallThatGetsNoAnswer) {
  const Client client = Connect("SILENT_SERVER", {.timeout = absl::Milliseconds(50)});
  EXPECT_TRUE(Fails(client.Infer("digits", Images(1)), Code::kDeadlineExceeded, ""));
}

// The server has room for one of these programs, and the caller checks that it counted the miss.
TEST(Client, APreparedProgramIsSentAgainOnceTheServerDropsIt) {
  const auto filled = [](int8_t value) {
    return ProductProgram(Tensor::Of(std::vector(512 * 512, value), {512, 512}));
  };
  const Tensors inputs = {{"x", Tensor::Of(std::vector<uint8_t>(512, 2))}};
  const Client client = Connect("FORGETFUL_SERVER");
  const PreparedProgram prepared = client.Prepare(filled(3)).value();
  EXPECT_NE(client.Prepare(filled(4)).value().handle(), prepared.handle());
  for (int run = 0; run < 3; ++run) {
    EXPECT_EQ(prepared.Run(inputs).value(), Outputs{Tensor::Of(std::vector(512, 3072))});
  }
}

TEST(Client, UsesMutualTlsAndAToken) {
  const auto call = [](const Tls& tls, const std::string& token) {
    return Connect("SECURE_SERVER",
                   {.tls = tls, .token = token, .channel_arguments = {{"grpc.enable_retries", 0}}})
        .Infer("digits", Images(1));
  };
  const std::string token = Secret("token");
  const Tls tls{Secret("ca.crt"), Secret("client.crt"), Secret("client.key")};
  EXPECT_OK(call(tls, token));
  EXPECT_TRUE(Fails(call(tls, "wrong"), Code::kUnauthenticated, "Bearer"));
  EXPECT_TRUE(Fails(call({tls.ca}, token), Code::kUnavailable, ""));
  EXPECT_TRUE(Fails(call({Secret("stranger.crt"), tls.certificate, tls.key}, token),
                    Code::kUnavailable, ""));
  EXPECT_TRUE(
      Fails(call({tls.ca, tls.certificate, tls.key, "other"}, token), Code::kUnavailable, ""));

  const std::string twice = Variable("SECURE_SERVER") + ", " + Variable("SECURE_SERVER");
  const Tls named{tls.ca, tls.certificate, tls.key, "127.0.0.1"};
  EXPECT_OK(
      Client::Create(twice, {.tls = named, .token = token}).value().Infer("digits", Images(1)));
}

TEST(Client, RefusesOptionsThatCannotWork) {
  const auto refuses = [](const ClientOptions& options, std::string_view part) {
    return Fails(Client::Create(Variable("PLAIN_SERVER"), options), Code::kInvalidArgument, part);
  };
  EXPECT_TRUE(refuses({.token = "two\nlines"}, "one line"));
  EXPECT_TRUE(refuses({.tls = Tls{.certificate = "alone"}}, "both"));
  EXPECT_TRUE(refuses({.tls = Tls{.verify_server = false}, .token = "secret"}, "not verified"));
  EXPECT_TRUE(Fails(Client::Create(""), Code::kInvalidArgument, "empty"));
}

// With the models of tests/e2e/text_folders.py.
TEST(Client, EmbedsReranksAndClassifies) {
  const Client client = Connect("TEXT_SERVER");
  const std::vector<std::string> texts = {"a cat", std::string(90, '?')};
  const Embeddings embedded = client.Embed("embedder", texts, {.dimensions = 2}).value();
  EXPECT_NEAR(std::hypot(embedded.vectors.at(1).at(0), embedded.vectors.at(1).at(1)), 1, 1e-6);
  EXPECT_EQ(embedded.usage.tokens, 28);
  EXPECT_EQ(embedded.usage.truncated_texts, 1);
  EXPECT_TRUE(Fails(client.Embed("embedder", texts, {.truncate = false}), Code::kInvalidArgument,
                    "text at index 1"));

  const Ranking ranked = client.Rerank("reranker", "cat", texts).value();
  const Ranking best =
      client.Rerank("reranker", "cat", texts, {.top_n = 1, .raw_scores = true}).value();
  ASSERT_EQ(best.texts.size(), 1);
  EXPECT_EQ(ranked.texts.at(1).index, 1 - best.texts[0].index);
  EXPECT_NEAR(ranked.texts[0].score, 1 / (1 + std::exp(-best.texts[0].score)), 1e-6);

  const Classifications classified =
      client.Classify("classifier", {"a cat"}, {.text_pairs = {"a"}}).value();
  const std::vector<LabelScore>& labels = classified.labels.at(0);
  EXPECT_EQ(classified.usage.tokens, 6);
  EXPECT_NEAR(labels.at(0).score + labels.at(1).score + labels.at(2).score, 1, 1e-6);
  EXPECT_NE(labels[0].label, labels[1].label);
}

}  // namespace
}  // namespace octavo::client
