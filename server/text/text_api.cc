#include "server/text/text_api.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/strings/str_join.h"
#include "kernels/errors.h"

namespace octavo {
namespace {

using Strings = google::protobuf::RepeatedPtrField<std::string>;

constexpr size_t kMaxLoggedNameBytes = 128;

// One past the limit is enough for the call to be refused.
std::vector<std::string_view> ViewsOf(const Strings& texts) {
  return {texts.begin(), texts.begin() + std::min<int>(texts.size(), kMaxTexts + 1)};
}

// Best first. Equal scores keep their order.
std::vector<uint32_t> OrderByScore(std::span<const float> scores) {
  std::vector<uint32_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](uint32_t a, uint32_t b) { return scores[a] > scores[b]; });
  return order;
}

// Each request asks for logits, which still differ where their scores have all rounded to 1.
std::vector<float> ScoresOf(const TextModel& text, std::span<const float> logits, bool raw) {
  std::vector<float> scores(logits.begin(), logits.end());
  if (!raw) text.Score(scores);
  return scores;
}

void FillReply(const v1::EmbedRequest&, const TextModel&, const TextResults& results,
               v1::EmbedResponse& response) {
  for (size_t i = 0; i < results.rows(); ++i) {
    const std::span<const float> row = results.row(i);
    response.add_embeddings()->mutable_values()->Assign(row.begin(), row.end());
  }
}

void FillReply(const v1::RerankRequest& request, const TextModel& text, const TextResults& results,
               v1::RerankResponse& response) {
  std::vector<uint32_t> order = OrderByScore(results.values);
  if (request.has_top_n() && request.top_n() < order.size()) order.resize(request.top_n());
  for (const uint32_t index : order) {
    v1::RankedText& ranked = *response.add_results();
    ranked.set_index(index);
    ranked.set_score(ScoresOf(text, results.row(index), request.raw_scores()).front());
  }
}

void FillReply(const v1::ClassifyRequest& request, const TextModel& text,
               const TextResults& results, v1::ClassifyResponse& response) {
  for (size_t i = 0; i < results.rows(); ++i) {
    const std::vector<float> scores = ScoresOf(text, results.row(i), request.raw_scores());
    v1::Classification& classification = *response.add_classifications();
    for (const uint32_t id : OrderByScore(results.row(i))) {
      v1::LabelScore& entry = *classification.add_labels();
      entry.set_label(text.labels()[id]);
      entry.set_score(scores[id]);
    }
  }
}

}  // namespace

template <typename Request, typename Response>
void TextApi::Serve(std::unique_ptr<Job> job, const Request& request, Response& response, Done done,
                    absl::StatusOr<TextWork> work) const {
  auto model = work.ok() ? Find(request.model(), request.version(), work->task) : work.status();
  if (!model.ok()) {
    Refuse(std::move(job), request.model(), model.status());
    return done(model.status());
  }
  work->texts = ViewsOf(request.texts());
  work->truncate = request.truncate();
  response.set_model((*model)->name);
  response.set_version((*model)->version);
  job->done = [done = std::move(done)](const absl::StatusOr<JobResult>& result) mutable {
    done(result.status());
  };
  runner_.Run(*std::move(model), *std::move(work), std::move(job),
              [&request, &response](const TextModel& text, const TextResults& results) {
                FillReply(request, text, results, response);
                response.set_tokens(results.tokens);
                response.set_truncated_texts(results.truncated_texts);
                return absl::OkStatus();
              });
}

void TextApi::Embed(std::unique_ptr<Job> job, const v1::EmbedRequest& request,
                    v1::EmbedResponse& response, Done done) const {
  TextWork work{.task = TextTask::kEmbed, .normalize = request.normalize()};
  if (request.has_prompt_name()) work.prompt_name = request.prompt_name();
  if (request.has_dimensions()) work.dimensions = request.dimensions();
  Serve(std::move(job), request, response, std::move(done), std::move(work));
}

void TextApi::Rerank(std::unique_ptr<Job> job, const v1::RerankRequest& request,
                     v1::RerankResponse& response, Done done) const {
  absl::StatusOr<TextWork> work =
      TextWork{.task = TextTask::kRerank, .query = request.query(), .raw_scores = true};
  if (request.has_max_tokens_per_text()) work->max_second_tokens = request.max_tokens_per_text();
  if (work->max_second_tokens == 0) work = Invalid("max_tokens_per_text must be at least 1");
  if (request.has_top_n() && request.top_n() == 0) work = Invalid("top_n must be at least 1");
  Serve(std::move(job), request, response, std::move(done), std::move(work));
}

void TextApi::Classify(std::unique_ptr<Job> job, const v1::ClassifyRequest& request,
                       v1::ClassifyResponse& response, Done done) const {
  Serve(std::move(job), request, response, std::move(done),
        TextWork{.task = TextTask::kClassify,
                 .text_pairs = ViewsOf(request.text_pairs()),
                 .raw_scores = true});
}

void TextApi::Refuse(std::unique_ptr<Job> job, std::string_view name,
                     const absl::Status& status) const {
  const auto model = repository_.Find(name.substr(name.rfind('/') + 1), "");
  job->observer = model.ok() ? (*model)->observer : unknown_model_;
  if (!model.ok()) job->unknown_target = name.substr(0, kMaxLoggedNameBytes);
  job->done = [](const absl::StatusOr<JobResult>&) {};
  WorkerPool::Refuse(std::move(job), status);
}

Repository::Models TextApi::Models() const {
  Repository::Models models;
  for (std::shared_ptr<const Model>& model : repository_.Index()) {
    if (!TextSideOf(*model).ok()) continue;
    if (!models.empty() && models.back()->name == model->name) models.pop_back();
    models.push_back(std::move(model));
  }
  return models;
}

absl::StatusOr<std::shared_ptr<const Model>> TextApi::Find(std::string_view name,
                                                           std::string_view version,
                                                           TextTask task) const {
  auto found = repository_.Find(name.substr(name.rfind('/') + 1), version);
  if (!absl::IsNotFound(found.status()) || (!name.empty() && !version.empty())) return found;
  Repository::Models able = Models();
  std::erase_if(able, [&](const auto& model) { return (*TextSideOf(*model))->task() != task; });
  if (name.empty() && able.size() == 1) return repository_.Find(able.front()->name, version);
  const auto append_name = [](std::string* out, const auto& model) { *out += model->name; };
  const std::string choices = able.empty() ? absl::StrCat("none is made to ", TaskName(task))
                                           : absl::StrCat("to ", TaskName(task), ", name ",
                                                          able.size() > 1 ? "one of " : "",
                                                          absl::StrJoin(able, ", ", append_name));
  if (name.empty()) return Invalid("the request names no model; ", choices);
  return absl::NotFoundError(absl::StrCat("there is no model '", name, "'; ", choices));
}

}  // namespace octavo
