// `octavo serve`: its flags, each of which also reads the variable OCTAVO_<FLAG>.
#include "server/app/serve.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <filesystem>
#include <limits>
#include <memory>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/time/time.h"
#include "server/cli/command_line.h"
#include "server/core/machine.h"

namespace octavo {
namespace {

constexpr int64_t kKiB = 1024;
constexpr int64_t kMaxCount = std::numeric_limits<int32_t>::max();
constexpr int64_t kMaxThreads = 4096;
constexpr int64_t kMaxBytes = int64_t{1} << 48;
// A gRPC message holds less than 2 GiB.
constexpr int64_t kMaxMessageBytes = 2000 * kKiB * kKiB;
constexpr absl::Duration kMaxDuration = absl::Hours(24 * 7);

std::string FormatBytes(uint64_t bytes) {
  const bool gibibytes = bytes % (kKiB * kKiB * kKiB) == 0;
  return absl::StrCat(bytes >> (gibibytes ? 30 : 20), gibibytes ? "GiB" : "MiB");
}

// Turns "2MiB" into "2097152", and leaves alone what is no size.
std::string WithoutSizeUnit(const std::string& text) try {
  std::string bytes = text;
  return CLI::AsSizeValue(/*kb_is_1000=*/true)(bytes).empty() ? bytes : text;
} catch (const CLI::ValidationError&) {
  return text;
}

template <typename T>
void ParseNumber(const std::string& flag, const std::string& text, int64_t low, int64_t high,
                 T& value) {
  int64_t number = 0;
  if (!absl::SimpleAtoi(text, &number) || number < low || number > high) {
    throw CLI::ValidationError(
        flag, absl::StrCat("'", text, "' is not a number from ", low, " to ", high));
  }
  value = static_cast<T>(number);
}

// Adds flags under one heading of --help. Values are checked as they are set, and not by CLI11's
// validators, which silently skip a variable that fails them.
class Flags {
 public:
  Flags(CLI::App& command, std::string heading) : command_(command), heading_(std::move(heading)) {}

  void Switch(const std::string& name, bool& value, const std::string& help) {
    Register(name, command_.add_flag(name, value, help));
  }

  CLI::Option* Text(const std::string& name, const std::string& type, const std::string& help,
                    const std::function<void(const std::string&)>& set) {
    const auto check_and_set = [=](const std::string& text) {
      if (text.empty()) throw CLI::ValidationError(name, "the value is empty");
      set(text);
    };
    return Register(name, command_.add_option_function<std::string>(name, check_and_set, help))
        ->type_name(type);
  }

  CLI::Option* File(const std::string& name, std::filesystem::path& path, const std::string& help) {
    return Text(name, "FILE", help, [&path](const std::string& text) { path = text; });
  }

  template <typename T>
  CLI::Option* Number(const std::string& name, T& value, int64_t low, int64_t high,
                      const std::string& help) {
    const auto set = [=, &value](const auto& text) { ParseNumber(name, text, low, high, value); };
    return Text(name, "N", help, set)->default_str(absl::StrCat(value));
  }

  CLI::Option* Bytes(const std::string& name, uint64_t& value, int64_t high,
                     const std::string& help) {
    const auto set = [=, &value](const std::string& text) {
      ParseNumber(name, WithoutSizeUnit(text), 1, high, value);
    };
    return Text(name, "SIZE", help, set)->default_str(FormatBytes(value));
  }

  void Time(const std::string& name, Clock::duration& value, const std::string& help) {
    const auto set = [=, &value](const std::string& text) {
      absl::Duration time;
      if (!(absl::ParseDuration(text, &time) || absl::ParseDuration(text + "s", &time)) ||
          time < absl::ZeroDuration() || time > kMaxDuration) {
        throw CLI::ValidationError(
            name, absl::StrCat("'", text, "' is not a time such as 500ms or 30s, up to a week"));
      }
      value = absl::ToChronoNanoseconds(time);
    };
    Text(name, "TIME", help, set)->default_str(absl::FormatDuration(absl::FromChrono(value)));
  }

  // `names` are those of the enumerators, in order.
  template <typename Enum>
  void Choice(const std::string& name, Enum& value, const std::vector<std::string>& names,
              const std::string& help) {
    const std::string choices = absl::StrJoin(names, "|");
    const auto set = [=, &value](const std::string& text) {
      const auto found = std::ranges::find(names, absl::AsciiStrToLower(text));
      if (found == names.end()) {
        throw CLI::ValidationError(name, absl::StrCat("'", text, "' is not one of ", choices));
      }
      value = static_cast<Enum>(found - names.begin());
    };
    Text(name, choices, help, set)->default_str(names[static_cast<size_t>(value)]);
  }

 private:
  CLI::Option* Register(const std::string& name, CLI::Option* option) {
    const std::string variable = absl::StrReplaceAll(name.substr(2), {{"-", "_"}});
    return option->envname("OCTAVO_" + absl::AsciiStrToUpper(variable))
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast)
        ->group(heading_);
  }

  CLI::App& command_;
  const std::string heading_;
};

void AddModelFlags(Flags flags, ServeOptions& options) {
  flags.Text("--model-repository", "DIR",
             "Holds <model>/<version>/model.onnx. Without it, the embedded model is served",
             [&options](const std::string& text) { options.models.root = text; });
  flags.Text("--model-name", "NAME", "For MODEL, or for a model.onnx at the top of the repository",
             [&options](const std::string& text) { options.models.model_name = text; });
  ModelConfig& defaults = options.models.defaults;
  flags.Switch("--quantize", defaults.quantize, "Run float models in int8");
  flags.Text("--pooling", "mean|cls|last", "For text models, in place of their own",
             [&defaults](const std::string& text) {
               defaults.pooling = absl::AsciiStrToLower(text);
               const std::string& name = defaults.pooling;
               if (name == "mean" || name == "cls" || name == "last") return;
               throw CLI::ValidationError("--pooling",
                                          "'" + text + "' is not one of mean|cls|last");
             });
  flags
      .Text("--model-file", "PATH", "The ONNX file in a model's folder, or in its onnx/",
            [&defaults](const std::string& text) {
              const std::filesystem::path path = std::filesystem::path(text).lexically_normal();
              defaults.file_name = path;
              if (path.is_relative() && *path.begin() != "..") return;
              throw CLI::ValidationError("--model-file", "'" + text + "' is not inside the folder");
            })
      ->default_str(defaults.file_name);
  flags.Time("--poll-interval", options.poll_interval,
             "Between scans of the repository; 0 is never");
  flags.Switch("--strict", options.strict, "Exit if a model fails to load at the start");
  flags.Switch("--allow-model-control", options.model_api.allow_model_control,
               "Let clients load and unload models");
}

void AddNetworkFlags(Flags flags, ServeOptions& options) {
  flags
      .Text("--host", "ADDRESS", "Where to listen; 0.0.0.0 is every IPv4 interface",
            [&options](const std::string& text) { options.host = text; })
      ->default_str(options.host);
  flags.Number("--http-port", options.http_port, 0, 65535, "For REST; 0 is any free port");
  flags.Number("--grpc-port", options.grpc_port, 0, 65535, "For gRPC");
  flags.Number("--metrics-port", options.metrics_port, 0, 65535, "For Prometheus");
  flags.Time("--max-connection-age", options.max_connection_age,
             "Ask gRPC clients to reconnect after this long; 0 is never");
  flags.Time("--drain-delay", options.drain_delay,
             "After SIGTERM, keep accepting calls this long while reporting not ready");
}

void AddSchedulingFlags(Flags flags, ServeOptions& options) {
  flags.Number("--workers", options.scheduling.workers, 1, kMaxThreads, "Batches that run at once")
      ->default_str("usable CPUs / threads per worker");
  flags.Number("--threads-per-worker", options.load.kernel_threads, 1, kMaxThreads,
               "More lowers the latency of large models");
  flags.Number("--max-batch-size", options.scheduling.max_batch_size, 1, kMaxCount,
               "Requests in a batch; 1 turns merging off");
}

void AddLimitFlags(Flags flags, ServeOptions& options) {
  SchedulingOptions& queue = options.scheduling;
  TensorLimits& tensor = options.model_api.limits;
  ProgramOptions& program = options.load.program;
  flags
      .Bytes("--max-memory", options.max_memory, kMaxBytes,
             "Of the whole process; by default 85% of the cgroup's or machine's")
      ->default_str("");
  flags.Number("--max-queued-requests", queue.max_queued_requests, 1, kMaxCount,
               "Waiting for one model");
  flags.Bytes("--max-queued-bytes", queue.max_queued_bytes, kMaxBytes, "Waiting for one model");
  flags.Number("--max-connections", options.transport.max_connections, 1, kMaxCount,
               "To each of the gRPC and HTTP ports");
  flags.Bytes("--max-message-bytes", options.transport.max_message_bytes, kMaxMessageBytes,
              "Of one request, once decompressed");
  flags.Number("--max-rank", tensor.max_rank, 1, kMaxRank, "Of one input");
  flags.Number("--max-elements", tensor.max_elements, 1, kMaxElements, "Of one input");
  flags.Bytes("--max-output-bytes", program.max_output_bytes, kMaxMessageBytes, "Of one reply");
  flags.Bytes("--max-arena-bytes", program.max_arena_bytes, kMaxBytes,
              "Of one worker's working memory");
  flags.Bytes("--max-plan-bytes", program.max_plan_bytes, kMaxBytes,
              "Kept for one model version's recent shapes");
  flags.Time("--max-compute-time", queue.max_compute_time,
             "Of a request with no deadline; 0 is no limit");
  flags.Number("--max-loop-iterations", program.max_loop_iterations, 1, kMaxElements,
               "Of one Loop or Scan");
  flags.Bytes("--max-model-bytes", options.models.max_model_bytes, kMaxBytes,
              "Of one version's files");
  flags.Number("--max-graph-depth", options.load.max_graph_depth, 1, kMaxCount,
               "Nodes on any path through a model");
  flags.Number("--max-program-operations", options.operators.max_program_operations, 1, kMaxCount,
               "In one program of operators");
  flags.Bytes("--max-program-bytes", options.operators.program_cache_bytes, kMaxBytes,
              "Of all prepared programs");
}

void AddSecurityFlags(Flags flags, SecurityFiles& files) {
  CLI::Option* certificate =
      flags.File("--tls-cert", files.certificate, "Turns on TLS for the gRPC and HTTP ports");
  CLI::Option* key = flags.File("--tls-key", files.private_key, "The certificate's private key");
  certificate->needs(key);
  key->needs(certificate);
  flags.File("--tls-client-ca", files.client_ca, "Clients need a certificate that this CA signed")
      ->needs(certificate);
  flags.File("--token-file", files.token, "Calls need this bearer token, health checks apart");
}

void AddLogFlags(Flags flags, ServeOptions& options) {
  flags.Choice("--log-level", options.log_level, {"debug", "info", "warning", "error"},
               "With debug, every request is logged");
  flags.Choice("--log-format", options.log_format, {"text", "json"}, "Either has one event a line");
}

void FitToCpus(bool workers_given, ServeOptions& options) {
  const int cpus = UsableCpus();
  const int threads = options.load.kernel_threads;
  if (!workers_given) options.scheduling.workers = std::max(cpus / threads, 1);
  if (const int total = options.scheduling.workers * threads; total > cpus) {
    Log(LogLevel::kWarning, "more_threads_than_cpus", {{"threads", total}, {"cpus", cpus}});
  }
}

// Without --quiet, `hf download` prints the folder inside a report, even into a pipe.
std::string PathInDownloadReport(std::string argument) {
  constexpr std::string_view kForPeople = "\n  path: ";
  constexpr std::string_view kForPrograms = "path=";
  if (std::error_code ignored; std::filesystem::exists(argument, ignored)) return argument;
  if (const size_t at = argument.find(kForPeople); at != std::string::npos) {
    return argument.substr(at + kForPeople.size());
  }
  return argument.starts_with(kForPrograms) ? argument.substr(kForPrograms.size()) : argument;
}

}  // namespace

CommandAction DefineServe(CLI::App& command) {
  const auto options = std::make_shared<ServeOptions>();
  const auto model = std::make_shared<std::string>();
  command
      .add_option("MODEL", *model,
                  "One .onnx file or Hugging Face folder, in place of a repository")
      ->transform(PathInDownloadReport)
      ->type_name("");
  AddModelFlags({command, "Models"}, *options);
  AddNetworkFlags({command, "Network"}, *options);
  AddSchedulingFlags({command, "Scheduling"}, *options);
  AddLimitFlags({command, "Limits"}, *options);
  AddSecurityFlags({command, "Security"}, options->security);
  AddLogFlags({command, "Log"}, *options);
  return [options, model, &command] {
    options->models.names_model = !model->empty();
    if (!model->empty()) options->models.root = *model;
    ConfigureLog(options->log_level, options->log_format);
    FitToCpus(command.count("--workers") > 0, *options);
    return Serve(*options);
  };
}

}  // namespace octavo
