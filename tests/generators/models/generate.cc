#include "tests/generators/models/generate.h"

#include <algorithm>
#include <array>
#include <set>

#include "tests/generators/models/blocks.h"

namespace octavo::testing {
namespace {

using Block = Id (*)(Draft&, Id);

struct BlockOdds {
  Block block;
  // For each Focus.
  std::array<int, 3> odds;
};

// clang-format off
constexpr BlockOdds kBlocks[] = {
    {Convolve,            {6, 6, 4}},
    {Dense,               {4, 4, 3}},
    {Twin,                {9, 0, 0}},
    {Residual,            {2, 5, 3}},
    {CombineWithEarlier,  {1, 2, 2}},
    {CombineWithConstant, {0, 1, 1}},
    {Bound,               {0, 1, 0}},
    {Activate,            {0, 1, 1}},
    {Pool,                {0, 3, 2}},
    {Excite,              {0, 1, 2}},
    {Reduce,              {0, 1, 3}},
    {Normalize,           {0, 0, 2}},
    {Reorder,             {1, 2, 4}},
    {Regroup,             {1, 2, 5}},
    {Cut,                 {0, 1, 3}},
    {Extend,              {0, 1, 3}},
    {Skip,                {0, 1, 2}},
    {AddPositions,        {0, 0, 3}},
    {UseSize,             {0, 0, 4}},
    {Attend,              {0, 1, 8}},
    {Coincide,            {0, 0, 1}},
};
// clang-format on

Form AnyForm(Choices& choices) {
  return choices.Pick({Form::kDynamic, Form::kQdq, Form::kOperator, Form::kFloat});
}

Id Start(Draft& draft) {
  const int64_t channels = draft.Channels();
  switch (draft.choices.Int(0, 9)) {
    case 0:
      return draft.Input({kBatch, channels, kLength});
    case 1:
      return draft.Input({kLength, channels});
    case 2:
      return draft.Input(
          {kBatch, draft.choices.Int(1, 4), draft.choices.Int(1, 3), kLength, kWidth});
    case 3: {
      const Id tokens = draft.builder.Input(DataType::kInt64, {kBatch, kLength}, {0, 0, 19});
      return draft.quantizer.Apply("Gather", {draft.Table({20, channels}), tokens});
    }
    case 4:
    case 5:
    case 6:
      return draft.Input({kBatch, kLength, channels});
    default:
      return draft.Input({kBatch, std::min<int64_t>(channels, 16), kLength, kWidth});
  }
}

}  // namespace

ModelCase GenerateModel(Choices& choices, Focus focus, std::optional<Form> form) {
  const bool open = focus == Focus::kShapes || (focus == Focus::kProducts && choices.OneIn(2));
  ModelBuilder builder(choices, open);
  Quantizer quantizer(choices, builder);
  if (!form && !choices.OneIn(4)) form = AnyForm(choices);
  quantizer.form = form ? *form : AnyForm(choices);
  Draft draft{choices, builder, quantizer};
  draft.values = {Start(draft)};

  std::vector<Block> blocks;
  for (const auto& [block, odds] : kBlocks) {
    blocks.insert(blocks.end(), odds[static_cast<size_t>(focus)], block);
  }
  std::set<Id> read;
  const int64_t wanted = choices.Int(3, 7);
  for (int attempt = 0; attempt < 30 && std::ssize(draft.values) < wanted; ++attempt) {
    quantizer.form = form ? *form : AnyForm(choices);
    const Id x = choices.OneIn(5) ? choices.Among(draft.values) : draft.values.back();
    const Block block = choices.Among(blocks);
    try {
      draft.values.push_back(block(draft, x));
      if (block != Twin) read.insert(x);
    } catch (const NoResult&) {
      continue;
    }
  }
  // An output between layers limits fusion there, but lets the check start afresh from it.
  for (const Id id : draft.values) {
    if (read.contains(id) && !choices.OneIn(3)) continue;
    builder.Output(choices.OneIn(4) ? id : quantizer.Stored(id));
  }
  ModelCase generated{builder.Finish()};
  generated.requests = builder.MakeRequests(focus == Focus::kShapes ? 10 : open ? 4 : 2);
  return generated;
}

}  // namespace octavo::testing
