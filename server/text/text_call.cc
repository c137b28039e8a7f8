#include "server/text/text_call.h"

#include <simdjson.h>

#include <algorithm>
#include <new>
#include <utility>

#include "absl/synchronization/mutex.h"
#include "kernels/errors.h"

namespace octavo {
namespace {

// Enough to fill a worker's batch with short sentences.
constexpr size_t kTextsPerWorker = 16;

// For each number of a reply: its float, the message's, and the encoding of that.
constexpr size_t kBytesPerValue = 16;
constexpr size_t kBytesPerJsonValue = 32;
constexpr size_t kBytesPerEntry = 160;

absl::Status CheckText(std::string_view text) {
  if (text.empty()) return Invalid("it is empty");
  if (text.size() > kMaxTextBytes) {
    return Invalid("it has ", text.size(), " bytes, above the limit of ", kMaxTextBytes);
  }
  return simdjson::validate_utf8(text) ? absl::OkStatus() : Invalid("it is not UTF-8");
}

// Keeps a refusal of memory known as one.
absl::Status AtIndex(const absl::Status& status, size_t index, std::string_view kind = "text") {
  if (status.ok() || absl::IsResourceExhausted(status)) return status;
  return WithContext(status, absl::StrCat(kind, " at index ", index));
}

absl::Status CheckTexts(const TextWork& work) {
  if (work.texts.empty()) return Invalid("there are no texts");
  ABSL_RETURN_IF_ERROR(CheckTextCount(work.texts.size()));
  if (!work.text_pairs.empty() && work.text_pairs.size() != work.texts.size()) {
    return Invalid("there are ", work.text_pairs.size(), " text pairs for ", work.texts.size(),
                   " texts");
  }
  if (work.query) {
    ABSL_RETURN_IF_ERROR(WithContext(CheckText(*work.query), "query"));
  }
  for (size_t i = 0; i < work.texts.size(); ++i) {
    ABSL_RETURN_IF_ERROR(AtIndex(CheckText(work.texts[i]), i));
    if (work.text_pairs.empty()) continue;
    ABSL_RETURN_IF_ERROR(AtIndex(CheckText(work.text_pairs[i]), i, "text pair"));
  }
  return absl::OkStatus();
}

size_t MostReplyBytes(const TextModel& text, const TextWork& work, size_t width, bool as_json) {
  size_t bytes = kBytesPerEntry + width * (as_json ? kBytesPerJsonValue : kBytesPerValue);
  if (work.task == TextTask::kClassify) {
    for (const std::string& label : text.labels()) bytes += kBytesPerEntry + 4 * label.size();
  }
  return bytes * work.texts.size();
}

class TextCall : public std::enable_shared_from_this<TextCall> {
 public:
  TextCall(WorkerPool& pool, std::shared_ptr<const Model> model, TextWork work, TextEncoder encode)
      : pool_(pool), model_(std::move(model)), work_(std::move(work)), encode_(std::move(encode)) {}

  void Start(std::unique_ptr<Job> whole, size_t window) {
    whole->observer = model_->observer;
    if (absl::Status status = Plan(*whole); !status.ok()) {
      return WorkerPool::Refuse(std::move(whole), std::move(status));
    }
    whole_ = pool_.Admit(std::move(whole));
    if (whole_ == nullptr) return;
    const size_t count = std::min(work_.texts.size(), window);
    {
      const absl::MutexLock lock(mutex_);
      started_ = unfinished_ = count;
    }
    for (size_t index = 0; index < count; ++index) Submit(index, whole_->deadline);
  }

 private:
  struct Part {
    std::shared_ptr<TextCall> call;
    size_t index = 0;
    CallAccount account;
    size_t tokens = 0;
    bool is_cut = false;
  };

  absl::Status Plan(Job& whole) try {
    ABSL_ASSIGN_OR_RETURN(text_, TextSideOf(*model_));
    ABSL_RETURN_IF_ERROR(
        WithContext(text_->CheckTask(work_.task),
                    absl::StrCat("model '", model_->name, "' cannot ", TaskName(work_.task))));
    ABSL_RETURN_IF_ERROR(CheckTexts(work_));
    ABSL_ASSIGN_OR_RETURN(prompt_, text_->FindPrompt(work_.prompt_name));
    const int64_t width = work_.dimensions.value_or(text_->width());
    if (width < 1 || std::cmp_greater(width, text_->width())) {
      return Invalid("dimensions is ", width, " but must be from 1 to ", text_->width());
    }
    const size_t count = work_.texts.size() * width;
    if (const size_t limit = model_->program->options().max_output_bytes;
        count * sizeof(float) > limit) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "the reply would have ", count * sizeof(float), " bytes, above the limit of ", limit));
    }
    if (CallAccount* account = whole.account) {
      ABSL_RETURN_IF_ERROR(account->reply.GrowTo(
          account->reply.bytes() + MostReplyBytes(*text_, work_, width, account->wants_text)));
    }
    results_ = {static_cast<size_t>(width), std::vector<float>(count)};
    whole.program = model_->program;
    whole.rows = work_.texts.size();
    for (const std::string_view text : work_.texts) whole.other_bytes += text.size();
    return absl::OkStatus();
  } catch (const std::bad_alloc& failure) {
    return OutOfMemory(failure);
  }

  std::pair<std::string_view, std::optional<std::string_view>> TextsAt(size_t index) const {
    if (work_.query) return {*work_.query, work_.texts[index]};
    if (work_.text_pairs.empty()) return {work_.texts[index], std::nullopt};
    return {work_.texts[index], work_.text_pairs[index]};
  }

  void Submit(size_t index, Clock::time_point deadline) {
    auto part = std::make_unique<Part>(shared_from_this(), index);
    auto job = std::make_unique<Job>();
    job->is_part = true;
    job->observer = whole_->observer;
    job->account = &part->account;
    job->priority = whole_->priority;
    job->deadline = deadline;
    job->caller_deadline = whole_->caller_deadline;
    if (whole_->cancelled) job->cancelled = [&whole = *whole_] { return whole.cancelled(); };
    const auto [first, second] = TextsAt(index);
    job->other_bytes = first.size() + second.value_or("").size();
    job->prepare = [this, &part = *part](Job& self) { return Tokenize(part, self); };
    job->encode = [this, &part = *part](JobResult& result) { return Keep(part, result); };
    job->done = [this, part = std::move(part)](const absl::StatusOr<JobResult>& result) {
      Continue(*part, result.status());
    };
    pool_.Submit(std::move(job));
  }

  absl::Status Tokenize(Part& part, Job& job) const {
    const auto [first, second] = TextsAt(part.index);
    ABSL_ASSIGN_OR_RETURN(const Tokens tokens,
                          text_->tokenizer().Encode(absl::StrCat(prompt_->text, first), second,
                                                    work_.max_second_tokens));
    if (tokens.ids.empty()) return Invalid("it has no tokens");
    if (tokens.is_cut && !work_.truncate) {
      return Invalid(second ? "its pair" : "it", " has more tokens than the model's limit of ",
                     text_->max_tokens(), ", and truncate is false");
    }
    part.tokens = tokens.ids.size();
    part.is_cut = tokens.is_cut;
    job.program = model_->program;
    job.inputs = text_->MakeInputs(tokens);
    // From here its work follows its tokens.
    job.other_bytes = 0;
    job.queue_delay = model_->config.queue_delay;
    if (const auto rows = model_->config.max_batch_size) {
      job.max_batch_size = std::max<int64_t>(*rows, 1);
    }
    return absl::OkStatus();
  }

  // Each part writes its own row.
  absl::Status Keep(const Part& part, const JobResult& result) try {
    ABSL_ASSIGN_OR_RETURN(std::vector<float> values, text_->Reduce(result, part.tokens, *prompt_));
    values.resize(results_.width);
    if (work_.task == TextTask::kEmbed) {
      if (work_.normalize) Normalize(values);
    } else if (!work_.raw_scores) {
      text_->Score(values);
    }
    std::ranges::copy(values, &results_.values[part.index * results_.width]);
    model_->observer->OnText(part.tokens, part.is_cut);
    return absl::OkStatus();
  } catch (const std::bad_alloc& failure) {
    return OutOfMemory(failure);
  }

  // After a failure no more parts start. Those that have are left to end, so that the fault that
  // is reported is always the list's first.
  void Continue(const Part& part, const absl::Status& status) {
    absl::ReleasableMutexLock lock(mutex_);
    results_.tokens += part.tokens;
    results_.truncated_texts += part.is_cut ? 1 : 0;
    if (part.index == 0) whole_->times.queue = part.account.times.queue;
    has_run_ |= part.account.times.compute > Clock::duration::zero();
    if (!status.ok() && part.index < failed_index_) {
      failed_index_ = part.index;
      const bool is_stopped = absl::IsCancelled(status) || absl::IsDeadlineExceeded(status);
      failure_ = is_stopped ? status : AtIndex(status, part.index);
    }
    if (failure_.ok() && started_ < work_.texts.size()) {
      const size_t index = started_++;
      lock.Release();
      // A timeout for the queue is for the first texts alone.
      return Submit(index, whole_->caller_deadline);
    }
    if (--unfinished_ > 0) return;
    absl::Status outcome = failure_;
    if (has_run_) whole_->times.compute = Clock::now() - whole_->arrival - whole_->times.queue;
    lock.Release();
    if (outcome.ok()) outcome = Encode();
    results_ = {};
    WorkerPool::Conclude(std::move(whole_), outcome);
  }

  absl::Status Encode() try {
    return encode_(*text_, results_);
  } catch (const std::bad_alloc& failure) {
    return OutOfMemory(failure);
  }

  WorkerPool& pool_;
  const std::shared_ptr<const Model> model_;
  const TextWork work_;
  TextEncoder encode_;
  const TextModel* text_ = nullptr;
  const Prompt* prompt_ = nullptr;
  std::unique_ptr<Job> whole_;
  // Its counts change under the mutex.
  TextResults results_;

  absl::Mutex mutex_;
  size_t started_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t unfinished_ ABSL_GUARDED_BY(mutex_) = 0;
  bool has_run_ ABSL_GUARDED_BY(mutex_) = false;
  size_t failed_index_ ABSL_GUARDED_BY(mutex_) = kMaxTexts;
  absl::Status failure_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

absl::Status CheckTextCount(size_t count) {
  if (count <= kMaxTexts) return absl::OkStatus();
  return AtIndex(Invalid("a call may have ", kMaxTexts, " texts at most"), kMaxTexts);
}

absl::StatusOr<const TextModel*> TextSideOf(const Model& model) {
  ABSL_RETURN_IF_ERROR(model.CheckReady());
  const auto& text = model.signature->text;
  if (text.ok() && *text != nullptr) return text->get();
  return absl::FailedPreconditionError(
      absl::StrCat("model '", model.name, "' takes only tensors: ",
                   text.ok() ? "its folder has no tokenizer.json" : text.status().message()));
}

// One call never fills the queue, unless that is too short to keep the workers busy.
TextRunner::TextRunner(WorkerPool& pool, const SchedulingOptions& options)
    : pool_(pool),
      window_(std::clamp<size_t>(options.max_queued_requests / 4, options.workers,
                                 kTextsPerWorker * options.workers)) {}

void TextRunner::Run(std::shared_ptr<const Model> model, TextWork work, std::unique_ptr<Job> whole,
                     TextEncoder encode) const {
  std::make_shared<TextCall>(pool_, std::move(model), std::move(work), std::move(encode))
      ->Start(std::move(whole), window_);
}

}  // namespace octavo
