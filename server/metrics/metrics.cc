#include "server/metrics/metrics.h"

#include <prometheus/histogram.h>
#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <algorithm>
#include <array>
#include <vector>

#include "kernels/memory_budget.h"
#include "kernels/onednn/isa.h"
#include "server/core/log_writer.h"
#include "server/core/version.h"

namespace octavo {
namespace {

using Labels = std::vector<prometheus::ClientMetric::Label>;
using prometheus::Histogram;
using prometheus::MetricType;

constexpr size_t kStatusCodes = static_cast<size_t>(absl::StatusCode::kUnauthenticated) + 1;

// Their counters start at zero, or else rate() would miss the first burst.
constexpr std::array kUsualCodes = {absl::StatusCode::kOk,
                                    absl::StatusCode::kCancelled,
                                    absl::StatusCode::kInvalidArgument,
                                    absl::StatusCode::kDeadlineExceeded,
                                    absl::StatusCode::kNotFound,
                                    absl::StatusCode::kResourceExhausted,
                                    absl::StatusCode::kFailedPrecondition,
                                    absl::StatusCode::kUnimplemented,
                                    absl::StatusCode::kInternal,
                                    absl::StatusCode::kUnavailable};

Histogram LatencyHistogram() {
  return Histogram({0.00005, 0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1,
                    0.25, 0.5, 1, 2.5, 5, 10});
}

double Seconds(Clock::duration duration) { return std::chrono::duration<double>(duration).count(); }

// The samples of one scrape. A prometheus::Registry would own the series itself, and could free one
// that a request in flight still uses.
class Page {
 public:
  void AddHistogram(std::string_view name, std::string_view help, const Labels& labels,
                    const Histogram& histogram) {
    Add(name, help, MetricType::Histogram, labels).histogram = histogram.Collect().histogram;
  }
  void AddCounter(std::string_view name, std::string_view help, const Labels& labels,
                  double value) {
    Add(name, help, MetricType::Counter, labels).counter.value = value;
  }
  void AddGauge(std::string_view name, std::string_view help, const Labels& labels, double value) {
    Add(name, help, MetricType::Gauge, labels).gauge.value = value;
  }

  std::string Text() const { return prometheus::TextSerializer().Serialize(families_); }

 private:
  prometheus::ClientMetric& Add(std::string_view name, std::string_view help, MetricType type,
                                const Labels& labels) {
    auto family = std::ranges::find(families_, name, &prometheus::MetricFamily::name);
    if (family == families_.end()) {
      family = families_.insert(family, {std::string(name), std::string(help), type});
    }
    prometheus::ClientMetric& sample = family->metric.emplace_back();
    sample.label = labels;
    return sample;
  }

  std::vector<prometheus::MetricFamily> families_;
};

void AddMemory(Page& page) {
  page.AddGauge("process_resident_memory_bytes", "Resident memory.", {}, memory_budget::Resident());
  page.AddGauge("octavo_memory_limit_bytes", "As in --max-memory.", {}, memory_budget::Limit());
  const auto add = [&](const char* kind, size_t bytes) {
    page.AddGauge("octavo_memory_bytes", "What counts against the limit.", {{"kind", kind}}, bytes);
  };
  add("weights", memory_budget::Charged(MemoryUse::kWeights));
  add("working", memory_budget::Charged(MemoryUse::kWorking));
  add("requests", memory_budget::Charged(MemoryUse::kRequests));
  add("replies", memory_budget::Charged(MemoryUse::kReplies));
  add("other", memory_budget::Uncharged());
  page.AddCounter("octavo_memory_refusals_total", "Allocations that the limit had no room for.", {},
                  memory_budget::Refusals());
}

void AddServerState(const ServerState& state, Page& page) {
  const onednn::Isa& isa = onednn::DetectIsa();
  page.AddGauge("octavo_build_info", "Always 1; the labels give the releases.",
                {{"version", std::string(Version())}, {"onednn_version", isa.onednn_version}}, 1);
  page.AddGauge("octavo_cpu_info", "Always 1; the labels describe the CPU.",
                {{"cpu", isa.cpu_model}, {"isa", isa.name}}, 1);
  page.AddGauge("octavo_workers", "Batches that can run at once.", {}, state.workers);
  page.AddGauge("octavo_threads_per_worker", "Threads in each batch.", {},
                state.threads_per_worker);
  page.AddGauge("octavo_queue_depth", "Requests waiting for a worker.", {}, state.queue.requests);
  page.AddGauge("octavo_queue_bytes", "Memory that waiting requests hold.", {}, state.queue.bytes);
  page.AddCounter("octavo_calls_shed_total", "gRPC calls that were refused unparsed.", {},
                  state.shed_calls);
  page.AddCounter("octavo_log_lines_dropped_total", "Lines that a stalled log had no room for.", {},
                  DroppedLogLines());
  AddMemory(page);
  for (const std::shared_ptr<const Model>& model : state.models) {
    const Labels labels = {{"model", model->name}, {"version", model->version}};
    page.AddGauge("octavo_model_ready", "1 if the version can serve.", labels,
                  model->program != nullptr);
    page.AddGauge("octavo_model_load_failed", "1 if the version's present files did not load.",
                  labels, !model->error.ok());
    page.AddGauge("octavo_plan_bytes", "Memory that the version's plans take.", labels,
                  model->program == nullptr ? 0 : model->program->plan_bytes());
  }
}

}  // namespace

class Metrics::Series final : public RequestObserver {
 public:
  explicit Series(Labels labels) : labels_(std::move(labels)) {}

  std::string_view name() const override { return labels_.front().value; }

  void OnStart() override { ++in_flight_; }
  void OnFinish(absl::StatusCode code, const RequestTimes& times) override {
    total_.Observe(Seconds(times.total));
    queue_.Observe(Seconds(times.queue));
    compute_.Observe(Seconds(times.compute));
    ++answers_[static_cast<size_t>(code)];
    --in_flight_;
  }
  void OnBatch(size_t requests, const PlanningCounts& planning) override {
    batch_size_.Observe(static_cast<double>(requests));
    plan_hits_ += planning.hits;
    if (planning.bindings + planning.compilations == 0) return;
    plan_misses_ += planning.bindings + planning.compilations;
    compilations_ += planning.compilations;
    planning_ticks_ += planning.time.count();
  }
  void OnText(size_t tokens, bool was_truncated) override {
    ++texts_;
    tokens_ += tokens;
    truncated_texts_ += was_truncated ? 1 : 0;
  }

  void AddTo(Page& page) const {
    page.AddHistogram("octavo_request_duration_seconds", "From a request's arrival to its answer.",
                      labels_, total_);
    page.AddHistogram("octavo_queue_duration_seconds", "A request's wait for a worker.", labels_,
                      queue_);
    page.AddHistogram("octavo_compute_duration_seconds",
                      "A request's time on a worker, with the rest of its batch.", labels_,
                      compute_);
    page.AddHistogram("octavo_batch_size", "Requests in each batch.", labels_, batch_size_);
    page.AddGauge("octavo_requests_in_flight", "Requests that wait or run.", labels_, in_flight_);
    page.AddCounter("octavo_plan_hits_total", "Requests whose shapes had a plan.", labels_,
                    plan_hits_);
    page.AddCounter("octavo_plan_misses_total", "Requests whose shapes needed a new plan.", labels_,
                    plan_misses_);
    page.AddCounter("octavo_plan_compilations_total",
                    "Misses of a new class of shapes, for which the passes ran.", labels_,
                    compilations_);
    page.AddCounter("octavo_planning_seconds_total", "Time spent on misses.", labels_,
                    Seconds(Clock::duration(planning_ticks_)));
    if (labels_.front().name == "model") {
      page.AddCounter("octavo_texts_total", "Texts or pairs that a text model answered.", labels_,
                      texts_);
      page.AddCounter("octavo_text_tokens_total", "Their tokens, with the special ones.", labels_,
                      tokens_);
      page.AddCounter("octavo_texts_truncated_total", "Those that were cut to the model's limit.",
                      labels_, truncated_texts_);
    }
    for (size_t code = 0; code < kStatusCodes; ++code) {
      const auto usual = std::ranges::count(kUsualCodes, static_cast<absl::StatusCode>(code));
      if (usual == 0 && answers_[code] == 0) continue;
      Labels labels = labels_;
      labels.push_back({"code", absl::StatusCodeToString(static_cast<absl::StatusCode>(code))});
      page.AddCounter("octavo_requests_total", "Requests answered, by gRPC status code.", labels,
                      answers_[code]);
    }
  }

 private:
  const Labels labels_;
  Histogram total_ = LatencyHistogram();
  Histogram queue_ = LatencyHistogram();
  Histogram compute_ = LatencyHistogram();
  Histogram batch_size_{Histogram::BucketBoundaries{1, 2, 4, 8, 16, 32, 64, 128, 256}};
  std::atomic<int64_t> in_flight_ = 0;
  std::atomic<uint64_t> plan_hits_ = 0;
  std::atomic<uint64_t> plan_misses_ = 0;
  std::atomic<uint64_t> compilations_ = 0;
  std::atomic<Clock::rep> planning_ticks_ = 0;
  std::atomic<uint64_t> texts_ = 0;
  std::atomic<uint64_t> tokens_ = 0;
  std::atomic<uint64_t> truncated_texts_ = 0;
  std::array<std::atomic<uint64_t>, kStatusCodes> answers_{};
};

std::shared_ptr<RequestObserver> Metrics::ForModel(std::string_view name,
                                                   std::string_view version) {
  const std::pair<std::string, std::string> key(name, version);
  const absl::MutexLock lock(mutex_);
  std::shared_ptr<Series>& series = models_[key];
  if (series == nullptr) {
    series = std::make_shared<Series>(Labels{{"model", key.first}, {"version", key.second}});
  }
  return series;
}

std::shared_ptr<RequestObserver> Metrics::ForOperator(std::string_view name) {
  const absl::MutexLock lock(mutex_);
  std::shared_ptr<Series>& series = operators_[name];
  if (series == nullptr) series = std::make_shared<Series>(Labels{{"operator", std::string(name)}});
  return series;
}

std::string Metrics::Scrape(const ServerState& state) {
  std::vector<std::shared_ptr<const Series>> all;
  {
    const absl::MutexLock lock(mutex_);
    for (const auto& [key, series] : models_) all.push_back(series);
    for (const auto& [name, series] : operators_) all.push_back(series);
    // Held only by the map and by `all`.
    std::erase_if(models_, [](const auto& entry) { return entry.second.use_count() == 2; });
  }
  Page page;
  AddServerState(state, page);
  page.AddCounter("octavo_model_loads_total", "Model versions loaded.", {}, loads_);
  page.AddCounter("octavo_model_load_failures_total", "Loads that failed.", {}, failed_loads_);
  for (const std::shared_ptr<const Series>& series : all) series->AddTo(page);
  return page.Text();
}

}  // namespace octavo
