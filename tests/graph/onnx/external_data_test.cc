#include <sys/stat.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>

#include "graph/onnx/import.h"
#include "tests/graph/onnx/models.h"
#include "tests/support/graphs.h"
#include "tests/support/status.h"

namespace octavo::testing {
namespace {

namespace fs = std::filesystem;
using Entries = std::map<std::string, std::string>;

// The sum of two int8[4] tensors.
std::string Model(const Entries& first, const Entries& second) {
  onnx::ModelProto model = ParseModel(
      "g () => (int8[4] y) <int8[4] a = {0, 0, 0, 0}, int8[4] b = {0, 0, 0, 0}> { y = Add(a, b) }");
  for (const int index : {0, 1}) {
    onnx::TensorProto& tensor = *model.mutable_graph()->mutable_initializer(index);
    tensor.clear_int32_data();
    tensor.set_data_location(onnx::TensorProto::EXTERNAL);
    for (const auto& [key, value] : index == 0 ? first : second) {
      onnx::StringStringEntryProto& entry = *tensor.add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    }
  }
  return model.SerializeAsString();
}

std::string ModelReading(const std::string& location) {
  return Model({{"location", location}},
               {{"location", location}, {"offset", "4"}, {"length", "4"}});
}

class ExternalDataTest : public ::testing::Test {
 protected:
  static constexpr std::string_view kWeights = "\1\2\3\4\20\20\20\20";

  void SetUp() override {
    std::string pattern = ::testing::TempDir() + "octavo-XXXXXX";
    root_ = mkdtemp(pattern.data());
  }
  void TearDown() override { fs::remove_all(root_); }

  fs::path Prepare(const fs::path& name) {
    fs::create_directories((root_ / name).parent_path());
    return root_ / name;
  }
  void Write(const fs::path& name, std::string_view bytes) {
    std::ofstream(Prepare(name)) << bytes;
  }
  void Link(const fs::path& name, const fs::path& target) {
    fs::create_symlink(target, Prepare(name));
  }

  absl::StatusOr<Tensor> Load() { return RunImported(ImportOnnxFile(root_ / "1/model.onnx")); }

  void ExpectLoads() {
    const absl::StatusOr<Tensor> sum = Load();
    ASSERT_OK(sum);
    EXPECT_EQ(*sum, Tensor::Vector<int8_t>({17, 18, 19, 20}));
  }
  void ExpectRefused(const std::string& model, std::string_view message_part) {
    Write("1/model.onnx", model);
    EXPECT_TRUE(Fails(Load(), absl::StatusCode::kInvalidArgument, message_part));
  }

 private:
  fs::path root_;
};

TEST_F(ExternalDataTest, MayLieInASubfolderAndHaveOtherHardLinks) {
  Write("1/model.onnx", ModelReading("./data/weights..bin"));
  Write("store", kWeights);
  fs::create_hard_link(Prepare("store"), Prepare("1/data/weights..bin"));
  ExpectLoads();
}

TEST_F(ExternalDataTest, WorksInAConfigMapMount) {
  Write("1/..2025_01_01/model.onnx", ModelReading("weights"));
  Write("1/..2025_01_01/weights", kWeights);
  Link("1/..data", "..2025_01_01");
  Link("1/model.onnx", "..data/model.onnx");
  Link("1/weights", "..data/weights");
  ExpectLoads();
}

TEST_F(ExternalDataTest, WorksInACacheOfLinkedBlobs) {
  Write("blobs/aaa", ModelReading("model.onnx_data"));
  Write("blobs/bbb", kWeights);
  Link("snapshots/main/model.onnx", "../../blobs/aaa");
  Link("snapshots/main/model.onnx_data", "../../blobs/bbb");
  Link("1", "snapshots/main");
  ExpectLoads();
}

TEST_F(ExternalDataTest, ReachesSharedBlobsOnlyThroughLinksOfItsOwn) {
  Write("hub/blobs/cd/cdef", kWeights);
  Write("hub/blobs/private/cdef", kWeights);
  Write("other/blobs/cd/cdef", kWeights);
  Link("1/weights", "../hub/blobs/cd/cdef");
  Link("1/store", "../hub/blobs");
  Link("1/private", "../hub/blobs/private/cdef");
  Link("1/other", "../other/blobs/cd/cdef");
  ExpectRefused(ModelReading("weights"), "outside the model's folder");

  fs::rename(Prepare("1/model.onnx"), Prepare("hub/blobs/ab/abcd"));
  Link("1/model.onnx", "../hub/blobs/ab/abcd");
  ExpectLoads();
  ExpectRefused(ModelReading("../hub/blobs/cd/cdef"), "inside the model's folder");
  ExpectRefused(ModelReading("cdef"), "No such file");
  for (const char* location : {"store/cd/cdef", "private", "other"}) {
    ExpectRefused(ModelReading(location), "outside the model's folder");
  }
}

TEST_F(ExternalDataTest, FilesAreReportedEvenIfTheImportFails) {
  Write("1/model.onnx", Model({{"location", "absent"}}, {{"location", "../outside"}}));
  std::set<std::string> names;
  const auto note = [&](const fs::path& path) {
    names.insert(path.filename());
    return absl::OkStatus();
  };
  EXPECT_FALSE(ImportOnnxModel(Prepare("1/model.onnx"), {.before_reading = note}).ok());
  EXPECT_EQ(names, (std::set<std::string>{"absent", "model.onnx"}));
}

TEST_F(ExternalDataTest, CannotLeaveTheFolder) {
  Write("10/weights", kWeights);
  Link("1/file", "../10/weights");
  Link("1/folder", "../10");
  ExpectRefused(ModelReading("../10/weights"), "inside the model's folder");
  ExpectRefused(ModelReading("a/../../10/weights"), "inside the model's folder");
  ExpectRefused(ModelReading(Prepare("10/weights")), "inside the model's folder");
  ExpectRefused(ModelReading("file"), "outside the model's folder");
  ExpectRefused(ModelReading("folder/weights"), "outside the model's folder");
  ExpectRefused(Model({{"location", "weights"}, {"basepath", Prepare("10")}}, {}), "No such file");
}

TEST_F(ExternalDataTest, MustBeARegularFile) {
  ASSERT_EQ(mkfifo(Prepare("1/pipe").c_str(), 0600), 0);
  ExpectRefused(ModelReading("pipe"), "not a regular file");
  ExpectRefused(ModelReading("absent"), "external data 'absent': No such file");
  EXPECT_TRUE(Fails(ImportOnnxBytes(ModelReading("weights")), absl::StatusCode::kInvalidArgument,
                    "not in a file"));
}

TEST_F(ExternalDataTest, RangesAreChecked) {
  Write("1/w", kWeights.substr(0, 6));
  const Entries whole = {{"location", "w"}};
  ExpectRefused(Model(whole, {{"location", "w"}, {"offset", "4"}}), "past its end");
  ExpectRefused(Model(whole, {{"location", "w"}, {"offset", "18446744073709551615"}}),
                "past its end");
  ExpectRefused(Model(whole, {{"location", "w"}, {"offset", "-1"}}), "not a byte count");
  ExpectRefused(Model(whole, {{"location", "w"}, {"length", "3"}}), "the length is 3");
  ExpectRefused(Model(whole, {{"location", "w"}, {"offset", "1"}}), "overlap");
}

TEST_F(ExternalDataTest, TiedWeightsShareARange) {
  Write("1/w", kWeights.substr(0, 4));
  Write("1/model.onnx", Model({{"location", "w"}}, {{"location", "w"}}));
  EXPECT_EQ(Load().value_or(Tensor()), Tensor::Vector<int8_t>({2, 4, 6, 8}));
}

}  // namespace
}  // namespace octavo::testing
