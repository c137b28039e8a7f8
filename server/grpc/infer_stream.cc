#include "server/grpc/infer_stream.h"

#include <grpcpp/impl/proto_utils.h>

#include <atomic>
#include <deque>
#include <functional>
#include <mutex>

#include "absl/strings/str_cat.h"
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
      : api_(api),
        context_(context),
        on_shutdown_(shutdown, [this] { Update([this] { shutting_down_ = true; }); }) {
    Update([] {});
  }

  void OnReadDone(bool ok) override {
    if (Turn* turn = ok ? Accept() : nullptr) Start(*turn);
    Update([&] {
      reading_ = false;
      client_done_ = !ok;
    });
  }

  void OnWriteDone(bool ok) override {
    Update([&] {
      writing_ = false;
      if (!ok) cancelled_ = true;
      DropOldest();
    });
  }

  void OnCancel() override {
    Update([this] { cancelled_ = true; });
  }

  void OnDone() override {
    // Waits for the thread that called Finish to let go.
    Update([] {});
    delete this;
  }

 private:
  Turn* Accept() {
    const std::scoped_lock lock(mutex_);
    if (finished_) return nullptr;
    Turn& turn = turns_.emplace_back();
    turn.bytes = incoming_.Length();
    backlog_bytes_ += turn.bytes;
    return &turn;
  }

  void Start(Turn& turn) {
    if (!grpc::SerializationTraits<Request>::Deserialize(&incoming_, &turn.request).ok()) {
      turn.request.Clear();
      return Answer(turn, absl::InternalError("the message is not a ModelInferRequest"));
    }
    std::unique_ptr<Job> job = NewJob(context_);
    job->cancelled = [this] { return cancelled_.load(); };
    api_.Infer(std::move(job), turn.request, *turn.response.mutable_infer_response(),
               [this, &turn](const absl::Status& status) { Answer(turn, status); });
  }

  void Answer(Turn& turn, const absl::Status& status) {
    inference::ModelInferResponse& result = *turn.response.mutable_infer_response();
    (*result.mutable_parameters())["triton_final_response"].set_bool_param(true);
    if (!status.ok()) {
      result.set_id(turn.request.id());
      turn.response.set_error_message(
          absl::StrCat(absl::StatusCodeToString(status.code()), ": ",
                       ToValidUtf8(ToGrpcStatus(status).error_message())));
    }
    bool owned = false;
    const bool serialized =
        grpc::SerializationTraits<Response>::Serialize(turn.response, &turn.reply, &owned).ok();
    if (!serialized) context_.TryCancel();
    Request().Swap(&turn.request);
    Response().Swap(&turn.response);
    Update([&] {
      if (!serialized) cancelled_ = true;
      turn.answered = true;
      backlog_bytes_ -= std::exchange(turn.bytes, turn.reply.Length());
      backlog_bytes_ += turn.bytes;
    });
  }

  // Changes the state, then starts whatever the new state allows.
  template <typename Change>
  void Update(const Change& change) {
    const std::scoped_lock lock(mutex_);
    change();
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

  void DropOldest() {
    backlog_bytes_ -= turns_.front().bytes;
    turns_.pop_front();
  }

  grpc::Status FinalStatus() const {
    if (cancelled_) return grpc::Status::CANCELLED;
    if (client_done_) return grpc::Status::OK;
    return {grpc::UNAVAILABLE, "the server is shutting down; requests with no reply have not run"};
  }

  const ModelApi& api_;
  grpc::CallbackServerContext& context_;
  grpc::ByteBuffer incoming_;
  std::atomic<bool> cancelled_ = false;

  std::mutex mutex_;
  std::deque<Turn> turns_;
  size_t backlog_bytes_ = 0;
  bool reading_ = false;
  bool writing_ = false;
  bool client_done_ = false;
  bool shutting_down_ = false;
  bool finished_ = false;

  // Last, because it may run at once, and its destructor waits for it.
  std::stop_callback<std::function<void()>> on_shutdown_;
};

}  // namespace

InferStreamReactor* NewInferStream(const ModelApi& api, grpc::CallbackServerContext& context,
                                   const std::stop_token& shutdown) {
  return new InferStream(api, context, shutdown);
}

}  // namespace octavo
