// The program on a narrow, seeded checkpoint. The hub is a folder here.
#include <gmock/gmock.h>
#include <libpng16/png.h>
#include <turbojpeg.h>
#include <unistd.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <cmath>
#include <fstream>
#include <sstream>

#include "examples/resnet18/files.h"
#include "examples/resnet18/photo.h"
#include "examples/resnet18/program.h"
#include "tests/fused_ops/reference.h"
#include "tests/harness/device.h"
#include "tests/reference/samples.h"

namespace resnet18 {
namespace {

namespace fs = std::filesystem;
using ref::Array;
using ref::Dims;
using testing::HasSubstr;

constexpr int64_t kSide = 45;
constexpr int64_t kClasses = 7;

double At(const Array& array, int64_t i) { return static_cast<double>(array.Get(i).real); }

// Makes up each layer's weights as it computes that layer with plain loops.
class Model {
 public:
  explicit Model(const std::vector<float>& input) {
    ref::Reseed();
    Array x(ACL_FLOAT, {1, 3, kSide, kSide});
    for (int64_t i = 0; i < x.size(); ++i) x.Set(i % 3 * kSide * kSide + i / 3, input[i]);
    x = MaxPool(Layer("conv1", "bn1", x, {4, 7, 2}));
    for (int block = 0; block < 8; ++block) {
      const std::string name =
          "layer" + std::to_string(block / 2 + 1) + (block % 2 ? ".1." : ".0.");
      const int64_t width = 4 + block / 2 * 4;
      const int64_t stride = width == x.shape()[1] ? 1 : 2;
      const Array z = stride == 1 ? x
                                  : Layer(name + "downsample.0", name + "downsample.1", x,
                                          {width, 1, 2}, nullptr, OPZ_ACTIVATION_IDENTITY);
      x = Layer(name + "conv1", name + "bn1", x, {width, 3, stride});
      x = Layer(name + "conv2", name + "bn2", x, {width, 3, 1}, &z);
    }
    const int64_t channels = x.shape()[1];
    const int64_t area = x.size() / channels;
    const Array w = Draw("fc.weight", {kClasses, channels}, 0, 0.5);
    const Array bias = Draw("fc.bias", {kClasses}, 0, 1);
    for (int64_t k = 0; k < kClasses; ++k) {
      double sum = 0;
      for (int64_t i = 0; i < x.size(); ++i) sum += At(x, i) * At(w, k * channels + i / area);
      logits.push_back(sum / static_cast<double>(area) + At(bias, k));
    }
  }

  std::string Safetensors() const {
    const std::string text = boost::json::serialize(table);
    const uint64_t size = text.size();
    return std::string(reinterpret_cast<const char*>(&size), sizeof size) + text + data;
  }

  boost::json::object table = {{"__metadata__", boost::json::object{{"format", "pt"}}}};
  std::string data;
  std::vector<double> logits;

 private:
  Array Draw(const std::string& name, const Dims& shape, double centre, double reach) {
    Array array = ref::Random(ACL_FLOAT, shape);
    for (int64_t i = 0; i < array.size(); ++i) array.Set(i, centre + reach * At(array, i) / 4);
    const size_t begin = data.size();
    data.append(reinterpret_cast<const char*>(array.element(0)), array.bytes().size());
    table[name] = {{"dtype", "F32"},
                   {"shape", boost::json::array(shape.begin(), shape.end())},
                   {"data_offsets", boost::json::array{begin, data.size()}}};
    return array;
  }

  Array Layer(const std::string& convolution, const std::string& norm, const Array& x,
              std::array<int64_t, 3> sizes, const Array* z = nullptr,
              opzActivation activation = OPZ_ACTIVATION_RELU) {
    const auto [filters, window, stride] = sizes;
    const Dims& shape = x.shape();
    fused_reference::Arrays inputs = fused_reference::Outputs(
        {.op = OPZ_FUSED_BN_FINALIZE_STATISTICS_INFERENCE, .xShape = {1, filters}},
        {{OPZ_PTR_BN_SCALE, Draw(norm + ".weight", {filters}, 1, 0.5)},
         {OPZ_PTR_BN_BIAS, Draw(norm + ".bias", {filters}, 0.1, 0.2)},
         {OPZ_PTR_BN_RUNNING_MEAN, Draw(norm + ".running_mean", {filters}, 0, 0.2)},
         {OPZ_PTR_BN_RUNNING_VAR, Draw(norm + ".running_var", {filters}, 1, 0.5)}},
        {});
    inputs.emplace(OPZ_PTR_XDATA, x);
    inputs.emplace(OPZ_PTR_WDATA, Draw(convolution + ".weight", {filters, shape[1], window, window},
                                       0, 1.5 / std::sqrt(shape[1] * window * window)));
    if (z != nullptr) inputs.emplace(OPZ_PTR_ZDATA, *z);
    return fused_reference::Outputs({.op = OPZ_FUSED_CONV_SCALE_BIAS_ADD_ACTIVATION,
                                     .activation = activation,
                                     .xShape = {1, shape[1], shape[2], shape[3]},
                                     .wShape = {filters, shape[1], window, window},
                                     .stride = {stride, stride},
                                     .padding = {window / 2, window / 2}},
                                    inputs, {})
        .at(OPZ_PTR_YDATA);
  }

  // Of values that are not negative.
  static Array MaxPool(const Array& x) {
    const int64_t side = (x.shape()[2] + 1) / 2;
    Array y(ACL_FLOAT, {1, x.shape()[1], side, side});
    ref::ForEachIndex(x.shape(), [&](const Dims& index, int64_t i) {
      for (const int64_t row : {index[2] / 2, (index[2] + 1) / 2}) {
        for (const int64_t column : {index[3] / 2, (index[3] + 1) / 2}) {
          const int64_t at = (index[1] * side + row) * side + column;
          if (row < side && column < side) y.Set(at, std::max(At(y, at), At(x, i)));
        }
      }
    });
    return y;
  }
};

std::string Jpeg(const example::Image& image) {
  const std::unique_ptr<void, decltype(&tj3Destroy)> encoder(tj3Init(TJINIT_COMPRESS), tj3Destroy);
  tj3Set(encoder.get(), TJPARAM_QUALITY, 100);
  tj3Set(encoder.get(), TJPARAM_SUBSAMP, TJSAMP_444);
  unsigned char* bytes = nullptr;
  size_t size = 0;
  tj3Compress8(encoder.get(), image.pixels.data(), static_cast<int>(image.width), 0,
               static_cast<int>(image.height), TJPF_RGB, &bytes, &size);
  const std::unique_ptr<void, decltype(&tj3Free)> release(bytes, tj3Free);
  return {reinterpret_cast<char*>(bytes), size};
}

// NOLINTBEGIN(concurrency-mt-unsafe): the environment changes only between runs.
class ResNet : public harness::DeviceTest {
 protected:
  ResNet() {
    setenv("HF_ENDPOINT", ("file://" + Path("hub/")).c_str(), 1);
    setenv("XDG_CACHE_HOME", Path("cache").c_str(), 1);
    Write("model.safetensors", model_.Safetensors());
    png_image png{
        .version = PNG_IMAGE_VERSION, .width = 90, .height = 70, .format = PNG_FORMAT_RGB};
    png_image_write_to_file(&png, photo_.c_str(), 0, image_.pixels.data(), 0, nullptr);
  }
  ~ResNet() override { fs::remove_all(folder_); }

  std::string Path(const std::string& name) const { return folder_ / name; }

  std::string Write(const std::string& name, const std::string& bytes) const {
    fs::create_directories((folder_ / name).parent_path());
    std::ofstream(Path(name), std::ios::binary) << bytes;
    return Path(name);
  }

  // Returns all that it printed.
  std::string Run(std::vector<std::string> arguments, int expected_status) const {
    arguments.insert(arguments.begin(), {"--side", std::to_string(kSide), "--repeat", "1"});
    std::ostringstream out;
    EXPECT_EQ(Main(arguments, photo_, out, out), expected_status) << out.str();
    return out.str();
  }

  std::string Likeliest() const {
    if (!harness::Computes()) return "computes nothing";
    const auto best =
        std::to_string(std::ranges::max_element(model_.logits) - model_.logits.begin());
    return "class   " + best + "  name" + best + "\n";
  }

  fs::path folder_ = fs::absolute(testing::TempDir() + "resnet" + std::to_string(getpid()));
  std::string photo_ = Path("photo.png");
  example::Image image_ = example::DrawImage(70, 90);
  Model model_{Preprocess(image_, kSide)};
};
// NOLINTEND(concurrency-mt-unsafe)

TEST_F(ResNet, GivesThePlainLoopsLogits) {
  const std::string labels =
      Write("labels", "name0\nname1\nname2\nname3\nname4\nname5\nname6\n \n\n");
  const std::string out =
      Run({photo_, "--model", folder_, "--labels", labels, "--report", Path("report")}, 0);
  EXPECT_THAT(out.substr(0, out.find('%', out.find('%') + 1)), HasSubstr(Likeliest()));
  if (!harness::Computes()) return;
  EXPECT_THAT(out, testing::ContainsRegex("[0-9]+ launches, [0-9.]+ ms"));
  EXPECT_EQ(std::ranges::count(out, '%'), 5);
  const boost::json::array logits =
      boost::json::parse(ReadFile(Path("report"))).at("logits").as_array();
  ASSERT_EQ(logits.size(), kClasses);
  for (int64_t k = 0; k < kClasses; ++k) EXPECT_NEAR(logits[k].as_double(), model_.logits[k], 1e-4);
}

TEST_F(ResNet, DownloadsOnce) {
  EXPECT_THAT(Run({}, 1), testing::AllOf(HasSubstr("weights could not be fetched"),
                                         HasSubstr("cannot download file://"),
                                         HasSubstr("//examples:quickstart")));
  EXPECT_TRUE(fs::is_empty(Path("cache/opzero/models/timm/resnet18.a1_in1k")));
  Write("hub/timm/resnet18.a1_in1k/resolve/main/model.safetensors", model_.Safetensors());
  const std::string first = Run({photo_}, 0);
  EXPECT_THAT(first, HasSubstr("model.safetensors [" + std::string(40, '#') + "]"));
  EXPECT_THAT(first, HasSubstr("have no names"));

  fs::remove_all(Path("hub"));
  Write("hub/microsoft/resnet-50/resolve/main/config.json", R"({"id2label": {"0": "name0",
      "1": "name1", "2": "name2", "3": "name3", "4": "name4", "5": "name5", "6": "name6"}})");
  EXPECT_THAT(Run({}, 0), HasSubstr(Likeliest()));
}

TEST_F(ResNet, SaysWhatIsWrongWithACheckpoint) {
  const auto message = [&](const std::string& bytes) {
    const std::string path = Write("model.safetensors", bytes);
    const std::string out = Run({photo_, "--model", folder_}, 1);
    EXPECT_THAT(out, HasSubstr(path));
    return out;
  };
  const auto with = [&](const char* field, const char* json) {
    Model changed = model_;
    changed.table["conv1.weight"].as_object()[field] = boost::json::parse(json);
    return message(changed.Safetensors());
  };
  const std::string whole = model_.Safetensors();
  for (const size_t size : {size_t{0}, size_t{5}, size_t{100}, whole.size() - 1}) {
    EXPECT_THAT(message(whole.substr(0, size)), HasSubstr("truncated"));
  }
  EXPECT_THAT(message("<html>Not found</html>"), HasSubstr("not a safetensors file"));
  EXPECT_THAT(message(std::string(whole).replace(8, 1, "?")), HasSubstr("table"));
  EXPECT_THAT(with("shape", "[4, -3]"), HasSubstr("table"));
  EXPECT_THAT(with("data_offsets", "[0]"), HasSubstr("table"));
  EXPECT_THAT(with("data_offsets", "[8, 4]"), HasSubstr("conv1.weight"));
  EXPECT_THAT(with("dtype", "\"F16\""), HasSubstr("conv1.weight has dtype F16"));
  EXPECT_THAT(with("shape", "[3, 4, 7, 7]"), HasSubstr("[3, 4, 7, 7], not [any, 3, 7, 7]"));
  EXPECT_THAT(with("shape", "[4000000000, 3, 7, 7]"), HasSubstr("size"));
  EXPECT_THAT(message(whole.substr(0, whole.size() - 4) + "\xFF\xFF\xFF\xFF"),
              HasSubstr("fc.bias is damaged"));
  model_.table.erase("bn1.bias");
  EXPECT_THAT(message(model_.Safetensors()), HasSubstr("bn1.bias is missing"));
  EXPECT_THAT(Run({photo_, "--model", Path("nowhere")}, 1), HasSubstr("No such file"));
}

TEST_F(ResNet, SaysWhatIsWrongWithItsArguments) {
  const std::string jpeg = Jpeg(image_);
  for (const std::string& bytes :
       {std::string(), std::string("GIF89a"), jpeg.substr(0, 2), jpeg.substr(0, jpeg.size() / 2),
        ReadFile(photo_).substr(0, 200)}) {
    EXPECT_THAT(Run({Write("bad", bytes)}, 1), HasSubstr(Path("bad") + ": "));
  }
  EXPECT_THAT(Run({folder_}, 1), HasSubstr("directory"));
  EXPECT_THAT(Run({photo_, "--model", folder_, "--labels", Write("labels", "a\nb\n")}, 1),
              HasSubstr("2 lines, but the model has 7 classes"));
  EXPECT_THAT(Run({photo_, photo_}, 2), HasSubstr("unexpected argument"));
  EXPECT_THAT(Run({photo_, "--side", "0"}, 2), HasSubstr("--side takes a number"));
  EXPECT_THAT(Run({photo_, "--model"}, 2), HasSubstr("--model needs a value"));
}

TEST_F(ResNet, ReadsAJpeg) {
  const example::Image read = ReadPhoto(Write("photo.jpg", Jpeg(image_)));
  EXPECT_EQ(read.width, 90);
  ASSERT_EQ(read.pixels.size(), image_.pixels.size());
  for (size_t i = 0; i < read.pixels.size(); ++i) ASSERT_NEAR(read.pixels[i], image_.pixels[i], 5);
}

// Red is the stored column and green the stored row, so a corner says where it came from.
TEST_F(ResNet, TurnsAJpegUpright) {
  example::Image stored{16, 24};
  for (int i = 0; i < 16 * 24; ++i) {
    stored.pixels.insert(stored.pixels.end(), {static_cast<uint8_t>(i % 24 < 12 ? 0 : 255),
                                               static_cast<uint8_t>(i / 24 < 8 ? 0 : 255), 0});
  }
  // For each orientation: whether the top left is of the last stored column, and of the last row.
  constexpr bool kCorners[8][2] = {{false, false}, {true, false}, {true, true}, {false, true},
                                   {false, false}, {false, true}, {true, true}, {true, false}};
  for (char orientation = 1; orientation <= 8; ++orientation) {
    using std::string_literals::operator""s;
    const std::string exif = "\xFF\xE1\0\42Exif\0\0MM\0*\0\0\0\10\0\1\1\22\0\3\0\0\0\1\0"s +
                             orientation + std::string(6, '\0');
    const example::Image read = ReadPhoto(Write("photo.jpg", Jpeg(stored).insert(2, exif)));
    EXPECT_EQ(read.width, orientation > 4 ? 16 : 24);
    EXPECT_EQ(read.pixels[0] > 128, kCorners[orientation - 1][0]) << +orientation;
    EXPECT_EQ(read.pixels[1] > 128, kCorners[orientation - 1][1]) << +orientation;
  }
}

// Red is the column and green the row, so each sample says where it was taken.
TEST(Preprocess, SamplesTheMiddleSquare) {
  example::Image image{200, 256};
  for (int i = 0; i < 200 * 256; ++i) {
    image.pixels.insert(image.pixels.end(),
                        {static_cast<uint8_t>(i % 256), static_cast<uint8_t>(i / 256), 255});
  }
  const std::vector<float> input = Preprocess(image, 95);
  ASSERT_EQ(input.size(), 95 * 95 * 3);
  for (size_t i = 0; i < input.size(); i += 3) {
    const size_t row = i / 3 / 95;
    ASSERT_NEAR((input[i] * 0.229 + 0.485) * 255, 33.5 + 2 * (i / 3 % 95), 1e-3);
    ASSERT_NEAR((input[i + 1] * 0.224 + 0.456) * 255, 5.5 + 2 * row, 1e-3);
    ASSERT_NEAR(input[i + 2] * 0.225 + 0.406, 1, 1e-6);
  }
  EXPECT_NEAR(Preprocess({1, 1, {255, 0, 0}}, 4)[45], (1 - 0.485) / 0.229, 1e-6);
}

}  // namespace
}  // namespace resnet18
