#include <flatbuffers/flatbuffers.h>

#include "formats/tflite/read/source_operator.h"
#include "support/tensors.h"

namespace brink::formats::tflite {
namespace {

constexpr std::int32_t kConv2D = 3;
constexpr std::int32_t kDepthwiseConv2D = 4;
constexpr std::int32_t kIf = 118;
constexpr std::int32_t kVarHandle = 142;

/// The attributes that a custom operator gets of a builtin whose options have these fields, by id. Null has no table.
std::string attributes_of(std::int32_t number, const std::map<int, std::int32_t>* fields) {
  flatbuffers::FlatBufferBuilder builder;
  const flatbuffers::uoffset_t start = builder.StartTable();
  if (fields != nullptr) {
    for (const auto& [id, value] : *fields) builder.AddElement(flatbuffers::FieldIndexToOffset(id), value);
  }
  builder.Finish(flatbuffers::Offset<void>(builder.EndTable(start)));
  flatbuffers::Verifier verifier(builder.GetBufferPointer(), builder.GetSize());
  const auto* table = fields != nullptr ? flatbuffers::GetRoot<schema::AnyTable>(builder.GetBufferPointer()) : nullptr;

  const Builtin& op = builtin(number);
  const ops::SourceOperator source =
      source_operator_of({.name = op.name, .builtin = &op, .options = op.read_options(table, verifier)});
  std::string text;
  for (const ops::CustomAttribute& attribute : source.attributes) text += attribute.name + "=" + attribute.text + " ";
  return text;
}

std::string attributes_of(std::int32_t number, const std::map<int, std::int32_t>& fields) {
  return attributes_of(number, &fields);
}

TEST(TfLiteOptions, AnAbsentTableHasTheDefaults) {
  EXPECT_EQ(attributes_of(kConv2D, nullptr), "padding=0 stride_w=0 stride_h=0 activation=0 dilation_w=1 dilation_h=1 ");
}

TEST(TfLiteOptions, AnUnreadFieldKeepsItsId) {
  EXPECT_EQ(attributes_of(kDepthwiseConv2D, {{2, 5}, {3, 9}, {4, 3}, {6, 7}}),
            "padding=0 stride_w=0 stride_h=5 activation=3 dilation_w=1 dilation_h=7 ");
}

TEST(TfLiteOptions, AKeywordKeepsItsName) { EXPECT_EQ(attributes_of(kIf, {{0, 2}, {1, 3}}), "then=2 else=3 "); }

TEST(TfLiteOptions, ATextOutsideTheFileIsRefused) {
  const auto read = [] { attributes_of(kVarHandle, {{1, 4096}}); };
  EXPECT_TRUE(testing::refuses(read, Error::Kind::invalid_model, "damaged"));
}

}  // namespace
}  // namespace brink::formats::tflite
