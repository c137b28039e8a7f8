#include "server/grpc/infer_stream.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <functional>

#include "absl/base/thread_annotations.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "server/core/log.h"
#include "server/grpc/call.h"

namespace octavo {
namespace {

// Past either, the stream is not read, and flow control holds the client back.
constexpr size_t kMaxBacklogMessages = 128;
constexpr size_t kMaxBacklogBytes = size_t{64} << 20;

using Request = inference::ModelInferRequest;
using Response = inference::ModelStreamInferResponse;

// A request, from when it is read until its reply is written.
struct Turn {
  CallAccount account;
  Request request;
  Response response;
  grpc::ByteBuffer reply;
  size_t bytes = 0;
  bool answered = false;
};

class InferStream final : public InferStreamReactor {
 public:
  InferStream(const ModelApi& api, grpc::CallbackServerContext& context,
              const std::stop_token& shutdown)
      : api_(api), context_(context), on_shutdown_(shutdown, [this] { OnShutdown(); }) {
    const absl::MutexLock lock(mutex_);
    Advance();
  }

  void OnReadDone(bool ok) override {
    if (Turn* turn = ok ? Accept() : nullptr) Start(*turn);
    const absl::MutexLock lock(mutex_);
    reading_ = false;
    client_done_ = !ok;
    Advance();
  }

  void OnWriteDone(bool ok) override {
    const absl::MutexLock lock(mutex_);
    writing_ = false;
    if (!ok) cancelled_ = true;
    DropOldest();
    Advance();
  }

  void OnCancel() override {
    const absl::MutexLock lock(mutex_);
    cancelled_ = true;
    Advance();
  }

  void OnDone() override {
    // Waits for the thread that called Finish to let go.
    {
      const absl::MutexLock lock(mutex_);
    }
    delete this;
  }

 private:
  void OnShutdown() {
    const absl::MutexLock lock(mutex_);
    shutting_down_ = true;
    Advance();
  }

  Turn* Accept() {
    const absl::MutexLock lock(mutex_);
    if (finished_) return nullptr;
    Turn& turn = turns_.emplace_back();
    turn.bytes = std::max(incoming_.Length(), last_reply_bytes_);
    backlog_bytes_ += turn.bytes;
    return &turn;
  }

  void Start(Turn& turn) {
    if (const absl::Status parsed = ParseRequest(incoming_, turn.request, turn.account);
        !parsed.ok()) {
      return Answer(turn, parsed);
    }
    std::unique_ptr<Job> job = NewJob(context_, turn.account);
    job->cancelled = [this] { return cancelled_.load(); };
    api_.Infer(std::move(job), turn.request, *turn.response.mutable_infer_response(),
               [this, &turn](const absl::Status& status) { Answer(turn, status); });
  }

  void Answer(Turn& turn, const absl::Status& status) {
    inference::ModelInferResponse& result = *turn.response.mutable_infer_response();
    (*result.mutable_parameters())["triton_final_response"].set_bool_param(true);
    (*result.mutable_parameters())["server_timing"].set_string_param(turn.account.ServerTiming());
    if (!status.ok()) {
      result.set_id(turn.request.id());
      turn.response.set_error_message(
          absl::StrCat(absl::StatusCodeToString(status.code()), ": ",
                       ToValidUtf8(ToGrpcStatus(status).error_message())));
    }
    Request().Swap(&turn.request);
    const bool serialized = SerializeReply(turn.response, turn.reply, turn.account).ok();
    if (!serialized) context_.TryCancel();
    Response().Swap(&turn.response);
    const absl::MutexLock lock(mutex_);
    if (!serialized) cancelled_ = true;
    turn.answered = true;
    if (status.ok()) last_reply_bytes_ = turn.reply.Length();
    backlog_bytes_ -= std::exchange(turn.bytes, turn.reply.Length());
    backlog_bytes_ += turn.bytes;
    Advance();
  }

  // Starts whatever the state allows. Every change of the state ends with this.
  void Advance() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (finished_) return;
    while (!writing_ && !turns_.empty() && turns_.front().answered) {
      writing_ = !cancelled_;
      writing_ ? StartWrite(&turns_.front().reply) : DropOldest();
    }
    if (client_done_ || cancelled_ || shutting_down_) {
      finished_ = turns_.empty();
      if (finished_) Finish(FinalStatus());
    } else if (!reading_ && turns_.size() < kMaxBacklogMessages &&
               backlog_bytes_ < kMaxBacklogBytes) {
      reading_ = true;
      StartRead(&incoming_);
    }
  }

  void DropOldest() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    backlog_bytes_ -= turns_.front().bytes;
    turns_.pop_front();
  }

  grpc::Status FinalStatus() const ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    if (cancelled_) return grpc::Status::CANCELLED;
    if (client_done_) return grpc::Status::OK;
    return {grpc::UNAVAILABLE, "the server is shutting down; requests with no reply have not run"};
  }

  const ModelApi& api_;
  grpc::CallbackServerContext& context_;
  grpc::ByteBuffer incoming_;
  std::atomic<bool> cancelled_ = false;

  absl::Mutex mutex_;
  std::deque<Turn> turns_ ABSL_GUARDED_BY(mutex_);
  size_t backlog_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  // What each further request is expected to bring.
  size_t last_reply_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  bool reading_ ABSL_GUARDED_BY(mutex_) = false;
  bool writing_ ABSL_GUARDED_BY(mutex_) = false;
  bool client_done_ ABSL_GUARDED_BY(mutex_) = false;
  bool shutting_down_ ABSL_GUARDED_BY(mutex_) = false;
  bool finished_ ABSL_GUARDED_BY(mutex_) = false;

  // Last, because it may run at once, and its destructor waits for it.
  std::stop_callback<std::function<void()>> on_shutdown_;
};

}  // namespace

InferStreamReactor* NewInferStream(const ModelApi& api, grpc::CallbackServerContext& context,
                                   const std::stop_token& shutdown) {
  return new InferStream(api, context, shutdown);
}

}  // namespace octavo
