// The text API, apart from any transport. Thread-safe, and no method blocks.
#pragma once

#include <memory>
#include <string_view>

#include "absl/functional/any_invocable.h"
#include "octavo/v1/text_service.pb.h"
#include "server/core/repository.h"
#include "server/text/text_call.h"

namespace octavo {

class TextApi {
 public:
  // Called once, perhaps before the method returns. Both messages must last until then.
  using Done = absl::AnyInvocable<void(absl::Status)>;

  TextApi(const Repository& repository, const TextRunner& runner, Observers& observers)
      : repository_(repository), runner_(runner), unknown_model_(observers.ForModel("", "")) {}

  // `job` brings the call's deadline and cancellation.
  void Embed(std::unique_ptr<Job> job, const v1::EmbedRequest& request, v1::EmbedResponse& response,
             Done done) const;
  void Rerank(std::unique_ptr<Job> job, const v1::RerankRequest& request,
              v1::RerankResponse& response, Done done) const;
  void Classify(std::unique_ptr<Job> job, const v1::ClassifyRequest& request,
                v1::ClassifyResponse& response, Done done) const;

  // Counts and logs a request to this model that is at fault.
  void Refuse(std::unique_ptr<Job> job, std::string_view name, const absl::Status& status) const;

  // The newest version of each model that takes text.
  Repository::Models Models() const;
  // The name may start with the hub's "owner/". It may be empty if one model alone does the task.
  absl::StatusOr<std::shared_ptr<const Model>> Find(std::string_view name, std::string_view version,
                                                    TextTask task) const;

 private:
  template <typename Request, typename Response>
  void Serve(std::unique_ptr<Job> job, const Request& request, Response& response, Done done,
             absl::StatusOr<TextWork> work) const;

  const Repository& repository_;
  const TextRunner& runner_;
  const std::shared_ptr<RequestObserver> unknown_model_;
};

}  // namespace octavo
