#include "kernels/cpu/rescale_chain.h"

#include <algorithm>
#include <utility>

#include "kernels/cpu/affine.h"

namespace octavo::cpu {

void RescaleChain::Apply(int32_t* sums, int64_t first_channel, int64_t count, const void* residual,
                         void* output) const {
  constexpr int64_t kBlock = 512;
  int32_t addends[kBlock];
  for (int64_t at = 0; at < count; at += kBlock) {
    const int64_t length = std::min(kBlock, count - at);
    const int64_t channel = first_channel + at;
    if (adding_stage >= 0) {
      WidenIntegers(static_cast<const std::byte*>(residual) + at * ElementSize(residual_type),
                    residual_type, length, addends);
      for (const RescaleStage& stage : residual_stages) {
        stage.Apply(addends, nullptr, length, channel, /*channel_advances=*/true, addends);
      }
    }
    for (int i = 0; i < std::ssize(stages); ++i) {
      stages[i].Apply(sums + at, i == adding_stage ? addends : nullptr, length, channel,
                      /*channel_advances=*/true, sums + at);
    }
  }
  NarrowIntegers(sums, count, output_type, output);
}

void AppendStage(std::vector<RescaleStage>& stages, const RescaleStage& next) {
  if (stages.empty() || std::ranges::any_of(next.rules(), &RescaleRule::multiplies)) {
    stages.push_back(next);
    return;
  }
  std::vector<RescaleRule> rules(std::max(stages.back().rules().size(), next.rules().size()));
  for (size_t channel = 0; channel < rules.size(); ++channel) {
    const RescaleRule& rule = next.rule(channel);
    rules[channel] =
        stages.back().rule(channel).Then(rule.offset - rule.zero_point, rule.min, rule.max);
  }
  stages.back() = RescaleStage(std::move(rules));
}

}  // namespace octavo::cpu
