// The flags of `octavo health`, `octavo models`, `octavo infer`, `octavo embed` and
// `octavo request`.
#include <CLI/CLI.hpp>
#include <iostream>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/cli/command_line.h"
#include "server/cli/tool_flags.h"
#include "server/remote/commands.h"
#include "server/remote/embed_command.h"

namespace octavo {
namespace {

void AddConnection(CLI::App& command, RemoteOptions& options) {
  const std::string group = "Connection";
  const auto add = [&](const char* name, auto& value, const char* type, const char* help) {
    return command.add_option(name, value, help)->type_name(type)->group(group);
  };
  add("--address", options.address, "HOST:PORT", "The server's gRPC port")->capture_default_str();
  const auto set_timeout = [&time = options.timeout](const std::string& text) {
    const bool parsed = absl::ParseDuration(text, &time) || absl::ParseDuration(text + "s", &time);
    if (parsed && time > absl::ZeroDuration()) return;
    throw CLI::ValidationError("--timeout",
                               absl::StrCat("'", text, "' is not a time such as 500ms or 30s"));
  };
  command.add_option_function<std::string>("--timeout", set_timeout, "For each call")
      ->type_name("TIME")
      ->default_str(absl::FormatDuration(options.timeout))
      ->group(group);
  command.add_flag("--tls", options.tls, "Use TLS, as each --tls- flag also does")->group(group);
  add("--tls-ca", options.tls_ca, "FILE", "Trust this authority, and not the public ones");
  add("--tls-server-name", options.tls_server_name, "NAME",
      "The name in the server's certificate, if not the one in the address");
  CLI::Option* certificate = add("--tls-cert", options.tls_certificate, "FILE",
                                 "The client's certificate, for mutual TLS");
  CLI::Option* key = add("--tls-key", options.tls_key, "FILE", "That certificate's private key");
  certificate->needs(key);
  key->needs(certificate);
  add("--token-file", options.token_file, "FILE", "Holds the bearer token");
}

void AddModelCall(CLI::App& command, ModelCall& call) {
  command.add_option("model", call.model, "A name that `octavo models` lists")
      ->type_name("NAME")
      ->required();
  command
      .add_option("inputs", call.inputs,
                  "Files: .npy, or .json with a nested list, an object of them by name, or a "
                  "whole request. A model with one input needs no NAME=")
      ->type_name("[NAME=]FILE");
  command.add_option("--model-version", call.version, "By default the latest")->type_name("N");
  AddConnection(command, call.remote);
}

}  // namespace

CommandAction DefineHealth(CLI::App& command) {
  const auto options = std::make_shared<HealthOptions>();
  command.add_flag("--live", options->live, "Ask only whether the server answers at all");
  command.add_flag("--json", options->json, "Print JSON");
  AddConnection(command, options->remote);
  command
      .add_flag_callback(
          "--tls-no-verify", [options] { options->remote.verifies_server = false; },
          "Accept any certificate from the server")
      ->group("Connection");
  command.footer(
      "Without --address, asks the server that OCTAVO_HOST, OCTAVO_GRPC_PORT and the OCTAVO_TLS_ "
      "variables configure: by default 127.0.0.1:8001.");
  return [options] { return CheckHealth(*options, std::cout); };
}

CommandAction DefineModels(CLI::App& command) {
  const auto remote = std::make_shared<RemoteOptions>();
  const CLI::Option* json = command.add_flag("--json", "Print JSON");
  AddConnection(command, *remote);
  return [remote, json] { return Print(ListModels(*remote, json->as<bool>())); };
}

CommandAction DefineInfer(CLI::App& command) {
  const auto options = std::make_shared<InferCommand>();
  AddModelCall(command, options->call);
  AddRepeated(command, "--output-name", options->output_names, "NAME",
              "Ask for this output, and not for all; repeatable");
  AddOutputFlags(command, options->outputs);
  command.footer("Example: octavo infer digits image.npy --top 3");
  return [options] { return Print(Infer(*options)); };
}

CommandAction DefineEmbed(CLI::App& command) {
  const auto embed = std::make_shared<EmbedCommand>();
  client::EmbedOptions& options = embed->options;
  command.add_option("model", embed->model, "A name that `octavo models` lists")
      ->type_name("NAME")
      ->required();
  command.add_option("--file", embed->file, "Has one text a line, in UTF-8")->type_name("FILE");
  // As an option of CLI11's, a text in brackets would be split into a list.
  command.allow_extras()->usage("Usage: octavo embed [OPTIONS] model [TEXT...]");
  command.callback([&command, embed] {
    bool has_seen_mark = false;
    for (const std::string& text : command.remaining()) {
      if (text == "--" && !std::exchange(has_seen_mark, true)) continue;
      if (!has_seen_mark && text.starts_with('-') && text.find(' ') == std::string::npos) {
        throw CLI::ValidationError(text, "there is no such flag");
      }
      if (!embed->file.empty()) throw CLI::ValidationError("--file", "it excludes TEXT");
      embed->texts.push_back(text);
    }
  });
  command.add_option("--model-version", options.version, "By default the latest")->type_name("N");
  command.add_option("--prompt-name", options.prompt_name, "One of the model's prompts")
      ->type_name("NAME");
  command.add_option("--dimensions", options.dimensions, "Keep only each vector's first N numbers")
      ->type_name("N");
  command.add_flag("!--no-truncate", options.truncate, "Refuse a long text, and do not cut it");
  command.add_flag("!--no-normalize", options.normalize, "Do not scale vectors to a length of 1");
  CLI::Option* json = command.add_flag("--json", embed->json, "Print one object, with the tokens");
  command.add_option("--output", embed->output, "Save the vectors as .npy, and print nothing")
      ->type_name("FILE")
      ->excludes(json);
  AddConnection(command, embed->remote);
  command.footer(
      "Without TEXT or --file, reads the lines of standard input. Prints a JSON list for each "
      "text.\n\nExample: octavo embed all-MiniLM-L6-v2 --file "
      "sentences.txt --output vectors.npy");
  return [embed] { return Embed(*embed, std::cout, std::cerr); };
}

CommandAction DefineRequest(CLI::App& command) {
  const auto options = std::make_shared<RequestCommand>();
  AddModelCall(command, options->call);
  AddShapes(command, options->shapes);
  command.add_option("--seed", options->seed, "Of the made-up data")
      ->type_name("N")
      ->capture_default_str();
  command.add_option("--output", options->file, "Write there, and not to standard output")
      ->type_name("FILE");
  command.add_flag("--json", "Has no effect: a request is always JSON");
  command.footer(
      "An input with no file gets made-up data. The request is sent once, to see that the model "
      "accepts it.\n\nExample: octavo request digits --shape 8x1x8x8 --output request.json");
  return [options] { return Print(MakeRequest(*options)); };
}

}  // namespace octavo
