#include <cstdlib>

#include "api/warm_allocations.h"

namespace brink::testing {
namespace {

TEST(WarmInference, AllocatesNothingInSileroVad) {
  const char* shared = std::getenv("BRINK_SHARED");
  const std::string path = std::string(shared != nullptr ? shared : "../shared") + "/corpus/onnx_silero_vad/model.onnx";
  const Model model = Model::read(path).with_state({{"state", "stateN"}});
  EXPECT_EQ(warm_allocations(model, {{Random(1).floats({1, 576}), filled(ElementType::i64, {}, 16000)}}), 0);
}

}  // namespace
}  // namespace brink::testing
