// The JSON of the REST text routes: OpenAI's for embeddings, and Cohere's for reranking. Nothing in
// a request is trusted. Members that are null or unknown are ignored.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "octavo/v1/text_service.pb.h"

namespace octavo {

// A call's two messages, and the wishes that concern only its JSON.
struct JsonEmbed {
  v1::EmbedRequest request;
  v1::EmbedResponse response;
  bool base64 = false;
};

struct JsonRerank {
  v1::RerankRequest request;
  v1::RerankResponse response;
  bool returns_documents = false;
};

struct JsonClassify {
  v1::ClassifyRequest request;
  v1::ClassifyResponse response;
};

absl::Status DecodeTextJson(std::string json, JsonEmbed& call);
absl::Status DecodeTextJson(std::string json, JsonRerank& call);
absl::Status DecodeTextJson(std::string json, JsonClassify& call);

std::string EncodeTextJson(const JsonEmbed& call);
std::string EncodeTextJson(const JsonRerank& call);
std::string EncodeTextJson(const JsonClassify& call);

}  // namespace octavo
