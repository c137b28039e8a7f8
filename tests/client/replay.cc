// Makes the calls of tests/e2e/sdk_replay.py, which describes it, through the C++ SDK.
#include <atomic>
#include <fstream>
#include <functional>
#include <iostream>
#include <limits>
#include <nlohmann/json.hpp>
#include <thread>

#include "absl/log/check.h"
#include "absl/status/status_macros.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "octavo/client.h"

namespace octavo::client {
namespace {

constexpr int kThreads = 4;

using Json = nlohmann::json;
using Result = absl::StatusOr<std::vector<Tensor>>;
using Call = std::function<Result()>;

std::string Bytes(const Json& base64) {
  std::string bytes;
  CHECK(absl::Base64Unescape(base64.get<std::string>(), &bytes));
  return bytes;
}

template <typename Message>
Message Parse(const Json& test_case) {
  Message message;
  CHECK(message.ParseFromString(Bytes(test_case["message"])));
  return message;
}

Call Bind(const Client& client, const Json& test_case) {
  Tensors inputs;
  for (const auto& [name, tensor] : test_case["inputs"].items()) {
    inputs[name] = {ParseDataType(tensor["type"].get<std::string>()).value(), tensor["shape"],
                    Bytes(tensor["data"])};
  }
  if (test_case["kind"] == "infer") {
    const std::string model = test_case["model"];
    const InferOptions options{test_case["version"], test_case["outputs"]};
    return [=]() -> Result {
      ABSL_ASSIGN_OR_RETURN(const Tensors outputs, client.Infer(model, inputs, options));
      const auto tensors = std::views::values(outputs);
      return std::vector<Tensor>(tensors.begin(), tensors.end());
    };
  }
  if (test_case["kind"] == "operation") {
    return [=, operation = Parse<v1::Operation>(test_case)] { return client.Run(operation); };
  }
  const auto program = Parse<v1::Program>(test_case);
  if (test_case["kind"] == "program") return [=] { return client.Run(program, inputs); };
  return [inputs, prepared = client.Prepare(program)] {
    return prepared.ok() ? prepared->Run(inputs) : prepared.status();
  };
}

std::string Format(const Result& result) {
  const absl::Status& status = result.status();
  if (!status.ok()) return absl::StrCat("ERROR ", status.raw_code(), " ", status.message());
  std::string line = "OK";
  for (const auto& [type, shape, data] : *result) {
    absl::StrAppend(&line, " ", DataTypeName(type), "[", absl::StrJoin(shape, " "), "]",
                    absl::BytesToHexString(data));
  }
  return line;
}

void Replay(const char* address, const char* path) {
  const Client client = Client::Create(address, {.timeout = absl::Minutes(1)}).value();
  std::vector<Call> calls;
  std::vector<std::string> first;
  for (const Json& test_case : Json::parse(std::ifstream(path))) {
    calls.push_back(Bind(client, test_case));
    std::cout << first.emplace_back(Format(calls.back()())) << std::endl;
  }

  std::atomic<size_t> count = 0;
  std::vector<std::jthread> threads;
  while (threads.size() < kThreads) {
    threads.emplace_back([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        const size_t i = ++count % calls.size();
        const std::string line = Format(calls[i]());
        if (line != first[i])
          std::cout << absl::StrCat("case ", i, " gave ", line.substr(0, 300), "\n");
      }
    });
  }
  std::cin.ignore(std::numeric_limits<std::streamsize>::max());
  threads.clear();
  std::cout << count << '\n';
}

}  // namespace
}  // namespace octavo::client

int main(int argc, char** argv) {
  CHECK_EQ(argc, 3) << "usage: cpp_sdk_replay ADDRESS CASES.json";
  octavo::client::Replay(argv[1], argv[2]);
}
