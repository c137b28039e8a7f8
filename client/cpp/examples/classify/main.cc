// Asks the embedded model to read a digit. Usage: classify [ADDRESS]
#include <algorithm>
#include <iostream>
#include <string_view>
#include <vector>

#include "absl/status/status_macros.h"
#include "octavo/client.h"

namespace {

using octavo::client::Client;
using octavo::client::Tensor;
using octavo::client::Tensors;

constexpr std::string_view kDrawing =
    "..####.."
    ".....#.."
    "....##.."
    "..#####."
    "...##..."
    "...#...."
    "..##...."
    "..#.....";

absl::StatusOr<int> Classify(std::string_view address) {
  std::vector<float> pixels;
  for (const char mark : kDrawing) pixels.push_back(mark == '#' ? 16 : 0);

  ABSL_ASSIGN_OR_RETURN(const Client client,
                        Client::Create(address, {.timeout = absl::Seconds(10)}));
  ABSL_ASSIGN_OR_RETURN(const Tensors outputs,
                        client.Infer("digits", {{"image", Tensor::Of(pixels, {1, 1, 8, 8})}}));
  ABSL_ASSIGN_OR_RETURN(const std::vector<float> scores, outputs.at("logits").Values<float>());
  return std::ranges::max_element(scores) - scores.begin();
}

}  // namespace

int main(int argc, char** argv) {
  const absl::StatusOr<int> digit = Classify(argc > 1 ? argv[1] : "127.0.0.1:8001");
  if (!digit.ok()) {
    std::cerr << digit.status() << '\n';
    return 1;
  }
  std::cout << *digit << '\n';
}
