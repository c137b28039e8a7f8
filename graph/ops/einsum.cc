// ONNX's Einsum, rewritten into transposes, sums and matrix products, from left to right.

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "graph/ops/registry.h"
#include "graph/ops/views.h"

namespace octavo {
namespace {

// A value, and a letter for each of its axes.
struct Term {
  ValueId value;
  std::string letters;
};

std::string Among(std::string letters, std::string_view others) {
  std::erase_if(letters,
                [&](char letter) { return others.find(letter) == std::string_view::npos; });
  return letters;
}

std::string Without(std::string letters, std::string_view others) {
  std::erase_if(letters,
                [&](char letter) { return others.find(letter) != std::string_view::npos; });
  return letters;
}

Shape AxesOf(const Term& term, std::string_view letters) {
  Shape axes;
  for (const char letter : letters) axes.push_back(static_cast<int64_t>(term.letters.find(letter)));
  return axes;
}

// Sums over the term's other letters.
absl::StatusOr<ValueId> Arrange(Lowering& lowering, Term term, const std::string& letters) {
  if (const std::string summed = Without(term.letters, letters); !summed.empty()) {
    const ValueId axes = lowering.graph.AddConstant(Tensor::Vector(AxesOf(term, summed)));
    ABSL_ASSIGN_OR_RETURN(
        term.value, lowering.Add("ReduceSum", {term.value, axes}, {{"keepdims", int64_t{0}}}));
    term.letters = Among(term.letters, letters);
  }
  return lowering.Add("Transpose", {term.value}, {{"perm", AxesOf(term, letters)}});
}

// Keeps the first `batch` axes, and merges the next `rows` into one and the rest into another.
ValueId AsMatrices(Lowering& lowering, ValueId value, size_t batch, size_t rows) {
  const auto rule = [=](const Operands& inputs) {
    const std::span axes(inputs[0].shape);
    Shape shape(axes.begin(), axes.begin() + batch);
    shape.push_back(ElementCount(axes.subspan(batch, rows)));
    shape.push_back(ElementCount(axes.subspan(batch + rows)));
    return shape;
  };
  return lowering.Add(MakeViewOp("MergeAxes", rule), {value});
}

absl::StatusOr<ValueId> SizesOf(Lowering& lowering, ValueId value, size_t first, size_t count) {
  return lowering.Add(
      "Shape", {value},
      {{"start", static_cast<int64_t>(first)}, {"end", static_cast<int64_t>(first + count)}});
}

// Sums over every letter that is not `needed` later.
absl::StatusOr<Term> Multiply(Lowering& lowering, const Term& a, const Term& b,
                              std::string_view needed) {
  const std::string batch = Among(Among(a.letters, b.letters), needed);
  const std::string summed = Without(Among(a.letters, b.letters), needed);
  const std::string rows = Among(Without(a.letters, b.letters), needed);
  const std::string columns = Among(Without(b.letters, a.letters), needed);
  ABSL_ASSIGN_OR_RETURN(const ValueId left, Arrange(lowering, a, batch + rows + summed));
  ABSL_ASSIGN_OR_RETURN(const ValueId right, Arrange(lowering, b, batch + summed + columns));
  ABSL_ASSIGN_OR_RETURN(
      const ValueId product,
      lowering.Add("MatMul", {AsMatrices(lowering, left, batch.size(), rows.size()),
                              AsMatrices(lowering, right, batch.size(), summed.size())}));

  std::vector<ValueId> sizes(3);
  ABSL_ASSIGN_OR_RETURN(sizes[0], SizesOf(lowering, product, 0, batch.size()));
  ABSL_ASSIGN_OR_RETURN(sizes[1], SizesOf(lowering, left, batch.size(), rows.size()));
  ABSL_ASSIGN_OR_RETURN(sizes[2],
                        SizesOf(lowering, right, batch.size() + summed.size(), columns.size()));
  ABSL_ASSIGN_OR_RETURN(const ValueId shape, lowering.Add("Concat", sizes, {{"axis", int64_t{0}}}));
  ABSL_ASSIGN_OR_RETURN(const ValueId result,
                        lowering.Add("Reshape", {product, shape}, {{"allowzero", int64_t{1}}}));
  return Term{result, batch + rows + columns};
}

// Checks the input's rank, which the other steps rely on.
Term MakeTerm(Lowering& lowering, size_t input, const std::string& letters) {
  const auto rule = [=](const Operands& inputs) -> absl::StatusOr<Shape> {
    if (inputs[0].rank() == letters.size()) return inputs[0].shape;
    return Invalid("input ", input, " has rank ", inputs[0].rank(), " but its term is '", letters,
                   "'");
  };
  return {lowering.Add(MakeViewOp("CheckRank", rule), {lowering.input(input)}), letters};
}

// With no arrow, the result has the letters that occur once, in alphabetical order.
std::string ImplicitResult(const std::string& all_letters) {
  std::string letters = all_letters;
  std::erase_if(letters, [&](char letter) { return std::ranges::count(all_letters, letter) > 1; });
  std::ranges::sort(letters);
  return letters;
}

absl::Status CheckLetters(std::string_view letters) {
  if (letters.size() > kMaxRank) return Invalid("a term has more than ", kMaxRank, " axes");
  for (const char letter : letters) {
    if (letter == '.') return Unsupported("an ellipsis is not supported");
    if (!absl::ascii_isalpha(letter)) return Invalid("'", letters, "' is not made of letters");
    if (std::ranges::count(letters, letter) > 1) return Unsupported("a diagonal is not supported");
  }
  return absl::OkStatus();
}

absl::Status EmitEquation(Lowering& lowering, std::string_view equation) {
  const std::vector<std::string> sides = absl::StrSplit(equation, absl::MaxSplits("->", 1));
  const std::vector<std::string> terms = absl::StrSplit(sides[0], ',');
  if (terms.size() != lowering.call.inputs.size() ||
      std::ranges::count(lowering.call.inputs, kOmitted) > 0) {
    return Invalid("there must be one term for each input");
  }
  for (const std::string& term : terms) ABSL_RETURN_IF_ERROR(CheckLetters(term));
  const std::string all_letters = absl::StrJoin(terms, "");
  const std::string result = sides.size() > 1 ? sides[1] : ImplicitResult(all_letters);
  ABSL_RETURN_IF_ERROR(CheckLetters(result));
  if (!Without(result, all_letters).empty())
    return Invalid("the result has a letter that no input has");

  Term product = MakeTerm(lowering, 0, terms[0]);
  for (size_t i = 1; i < terms.size(); ++i) {
    const std::string needed = result + absl::StrJoin(terms.begin() + i + 1, terms.end(), "");
    ABSL_ASSIGN_OR_RETURN(product,
                          Multiply(lowering, product, MakeTerm(lowering, i, terms[i]), needed));
  }
  ABSL_ASSIGN_OR_RETURN(const ValueId value, Arrange(lowering, product, result));
  return lowering.Return(value);
}

}  // namespace

absl::Status LowerEinsum(Lowering& lowering) {
  auto equation = lowering.attributes.Find<std::string>("equation");
  if (!equation) return Invalid("attribute 'equation' is required");
  std::erase(*equation, ' ');
  return WithContext(EmitEquation(lowering, *equation), absl::StrCat("equation '", *equation, "'"));
}

}  // namespace octavo
