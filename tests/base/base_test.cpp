#include <unistd.h>

#include <cmath>
#include <filesystem>
#include <fstream>

#include "base/files/mapped_file.h"
#include "base/files/model_pair.h"
#include "base/files/output_file.h"
#include "base/files/steady_reading.h"
#include "base/half.h"
#include "base/numbers.h"
#include "base/text.h"
#include "support/tensors.h"

namespace brink::testing {
namespace {

TEST(Half, EveryValueSurvivesARoundTripAndTiesGoToEven) {
  for (std::uint16_t bits = 0; bits < 0x7BFF; ++bits) {
    const double value = f16_to_float(bits);
    ASSERT_EQ(to_f16(value), bits);
    ASSERT_EQ(to_f16(-value), bits | 0x8000);
    ASSERT_EQ(to_f16((value + f16_to_float(bits + 1)) / 2), bits + bits % 2);
  }
  EXPECT_EQ(f16_to_float(0x3C00), 1);
  EXPECT_EQ(f16_to_float(1), 0x1p-24F);
  EXPECT_EQ(f16_to_float(to_f16(65519)), 65504);
  EXPECT_TRUE(std::isinf(f16_to_float(to_f16(65520))));
  EXPECT_TRUE(std::isnan(f16_to_float(to_f16(NAN))));
}

TEST(Half, Bf16RoundsToEvenAndKeepsNan) {
  EXPECT_EQ(bf16_to_float(to_bf16(257)), 256);
  EXPECT_EQ(bf16_to_float(to_bf16(259)), 260);
  EXPECT_TRUE(std::isnan(bf16_to_float(to_bf16(NAN))));
}

TEST(Numbers, ConversionsAreDefinedForEveryValue) {
  const Tensor reals = floats({5}, {-2.9F, NAN, INFINITY, -INFINITY, 0});
  EXPECT_EQ(to_integers(reals), (Ints{-2, 0, INT64_MAX, INT64_MIN, 0}));
  EXPECT_EQ(to_integers(converted(reals, ElementType::boolean)), (Ints{1, 1, 1, 1, 0}));
  EXPECT_EQ(to_integers(converted(integer_list({257, -1}), ElementType::u8)), (Ints{1, 255}));
}

TEST(Tensors, RefuseSizesThatOverflowOrDoNotFit) {
  EXPECT_TRUE(refuses([] { Tensor(ElementType::u8, {INT64_MAX, 2}); }, Error::Kind::invalid_model, "overflows"));
  EXPECT_TRUE(refuses([] { Tensor(ElementType::u8, {-1}); }, Error::Kind::invalid_argument, "negative"));
  EXPECT_TRUE(refuses([] { floats({3}, {1, 2}); }, Error::Kind::invalid_argument, "takes 12 bytes"));
}

TEST(Text, ParsesWholeNumbersOnlyAndSuggestsNames) {
  EXPECT_EQ(parse_integer(" +12\r\n"), 12);
  EXPECT_EQ(parse_integer("12x"), std::nullopt);
  EXPECT_EQ(parse_integer("+-12"), std::nullopt);
  EXPECT_EQ(parse_integer("99999999999999999999"), std::nullopt);
  const std::vector<std::string> names{"input", "head/logits", "boxes"};
  EXPECT_EQ(nearest_names("Logits", names, 1), std::vector<std::string>{"head/logits"});
  EXPECT_EQ(quoted_list(names, 2), "'input', 'head/logits' and 1 more");
}

class Files : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_NE(mkdtemp(folder.data()), nullptr);
    path = folder + "/model";
    OutputFile file(path);
    file.write("old");
    file.commit();
  }

  void TearDown() override {
    unlink(path.c_str());
    EXPECT_EQ(rmdir(folder.c_str()), 0) << "a temporary file was left behind";
  }

  std::string content() const { return std::string(MappedFile::open(path).bytes()); }

  std::string folder = ::testing::TempDir() + "brink-XXXXXX";
  std::string path;
};

TEST_F(Files, AnOutputReplacesTheOldFileOnlyWhenCommitted) {
  OutputFile(path).write("abandoned");
  OutputFile file(path);
  file.write("new");
  file.finish();
  EXPECT_EQ(content(), "old");
  file.commit();
  EXPECT_EQ(content(), "new");
}

TEST_F(Files, ExternalDataMustBeWhereALinksTargetLooksForIt) {
  const std::string link = folder + "/links/model";
  std::filesystem::create_directory(folder + "/links");
  std::filesystem::create_symlink(path, link);
  const auto check = [&] { require_pair(link + ".data", link); };
  EXPECT_TRUE(refuses(check, Error::Kind::invalid_argument, link + " is a link"));
  std::filesystem::create_symlink(path + ".data", link + ".data");
  EXPECT_NO_THROW(check());
  std::filesystem::remove(link);
  EXPECT_TRUE(refuses(check, Error::Kind::invalid_argument, "the weights of"));
  std::filesystem::remove_all(folder + "/links");
}

TEST_F(Files, ErrorsNameThePath) {
  EXPECT_TRUE(
      refuses([&] { const OutputFile file(folder + "/no/model"); }, Error::Kind::io, "/no/model: cannot be written"));
  EXPECT_TRUE(refuses([&] { MappedFile::open(folder); }, Error::Kind::io, folder + ": cannot be read"));
}

void write_in_place(const std::string& path, const std::string& bytes) { std::ofstream(path) << bytes; }

auto bus_handler() {
  struct sigaction action{};
  sigaction(SIGBUS, nullptr, &action);
  return action.sa_handler;
}

TEST_F(Files, ATensorOutlivesTheContentOfItsFile) {
  write_in_place(path, std::string(1 << 18, '\1'));
  const MappedFile file = MappedFile::open(path);
  const Tensor tensor = file.tensor(ElementType::u8, {1 << 18}, file.bytes());
  EXPECT_EQ(file.tensor(ElementType::i32, {1 << 16}, file.bytes()).data(), tensor.data());
  write_in_place(path, "");
  EXPECT_EQ(to_integers(tensor), Ints(1 << 18, 1));
}

TEST_F(Files, AFileThatShrinksWhileItIsReadIsReadAgain) {
  const std::string shorter(1 << 18, 'b');
  write_in_place(path, std::string(1 << 19, 'a'));
  const auto before = bus_handler();
  std::vector<std::string> seen;
  const SteadyReading::Files files = SteadyReading::run({}, [&] {
    const MappedFile file = MappedFile::open(path);
    if (seen.empty()) write_in_place(path, shorter);
    seen.emplace_back(file.bytes());
  });
  ASSERT_EQ(seen.size(), 2);
  EXPECT_TRUE(seen[1] == shorter);
  EXPECT_EQ(bus_handler(), before);

  write_in_place(path, "later");
  EXPECT_TRUE(refuses([&] { SteadyReading::run(files, [] {}); }, Error::Kind::io, "has changed since"));
  const auto read_and_append = [&] {
    MappedFile::open(path);
    std::ofstream(path, std::ios::app) << "more";
  };
  EXPECT_TRUE(refuses([&] { SteadyReading::run({}, read_and_append); }, Error::Kind::io, "changed while it was read"));
}

TEST_F(Files, ABusErrorThatIsNotTheReadingsStillEndsTheProgram) {
  write_in_place(path, std::string(1 << 18, 'a'));
  const MappedFile other = MappedFile::open(path);
  write_in_place(path, "");
  EXPECT_DEATH(SteadyReading::run({}, [&] { write_in_place(path, std::string(other.bytes())); }), "");
}

TEST(MappedFiles, CopyOnlyWhatIsNotAligned) {
  const MappedFile file = MappedFile::from_memory(std::string(64, '\1'), "bytes");
  const std::string_view aligned = file.bytes().substr(4, 8);
  EXPECT_EQ(static_cast<const void*>(file.tensor(ElementType::i32, {2}, aligned).data()), aligned.data());
  EXPECT_EQ(to_integers(file.tensor(ElementType::i32, {1}, file.bytes().substr(1, 4))), Ints{0x01010101});
  EXPECT_TRUE(
      refuses([&] { file.tensor(ElementType::i32, {3}, aligned); }, Error::Kind::invalid_model, "8 are stored"));
}

}  // namespace
}  // namespace brink::testing
