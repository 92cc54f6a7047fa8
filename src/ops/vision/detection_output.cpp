#include "ops/vision/detection_output.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/errors.h"
#include "base/numbers.h"
#include "ops/core/attribute_text.h"

namespace brink::ops {
namespace {

constexpr int64_t kRowLength = 7;

struct Corners {
  float left, top, right, bottom;

  float area() const { return (right - left) * (bottom - top); }
  Corners clipped() const {
    const auto unit = [](float value) { return std::max(0.0F, std::min(1.0F, value)); };
    return {unit(left), unit(top), unit(right), unit(bottom)};
  }
};

float overlap(const Corners& a, const Corners& b) {
  const float width = std::min(a.right, b.right) - std::max(a.left, b.left);
  if (width <= 0) return 0;
  const float height = std::min(a.bottom, b.bottom) - std::max(a.top, b.top);
  if (height <= 0) return 0;
  return width * height / (a.area() + b.area() - width * height);
}

struct Candidate {
  float score;
  int64_t prior;
  int64_t label;
};

struct Detection : Candidate {
  Corners box;
};

constexpr auto kBetter = [](const Candidate& a, const Candidate& b) {
  if (a.score != b.score) return a.score > b.score;
  return a.prior != b.prior ? a.prior < b.prior : a.label < b.label;
};

/// Leaves the best `most`, in no order.
template <class T>
void keep_best(std::vector<T>& items, std::optional<int64_t> most) {
  if (!most || *most >= std::ssize(items)) return;
  std::nth_element(items.begin(), items.begin() + *most, items.end(), kBetter);
  items.resize(*most);
}

int64_t prior_length(const DetectionOutput& op) { return op.pixel_priors ? 5 : 4; }

/// One image's share of the inputs. Scores are read once, in memory order, and only the boxes that enter suppression
/// are decoded: a few hundred of the many thousands.
struct Image {
  const DetectionOutput& op;
  int64_t prior_count;
  int64_t classes;
  const float* offsets;
  const float* scores;
  const float* priors;
  const float* objectness;
  const float* prior_offsets;

  std::vector<Detection> detect() const {
    std::vector<Detection> kept;
    for (std::vector<Candidate>& rivals : candidates_by_class()) {
      keep_best(rivals, op.most_candidates);
      std::sort(rivals.begin(), rivals.end(), kBetter);
      const auto first = std::ssize(kept);
      for (const Candidate& candidate : rivals) {
        if (std::ssize(kept) - first == op.most_kept) break;
        const Corners box = decode(candidate);
        const auto hides = [&](const Detection& better) { return overlap(better.box, box) > op.overlap_threshold; };
        if (std::none_of(kept.begin() + first, kept.end(), hides)) kept.push_back({candidate, box});
      }
    }
    keep_best(kept, op.most_kept);
    std::sort(kept.begin(), kept.end(), [](const Detection& a, const Detection& b) {
      return a.label != b.label ? a.label < b.label : kBetter(a, b);
    });
    return kept;
  }

  std::vector<std::vector<Candidate>> candidates_by_class() const {
    std::vector<std::vector<Candidate>> by_class(classes);
    std::vector<Candidate> winners;
    const int64_t background = op.background_class.value_or(-1);
    const float threshold = op.score_threshold;
    for (int64_t prior = 0; prior < prior_count; ++prior) {
      if (objectness != nullptr && objectness[prior * 2 + 1] < op.objectness_threshold) continue;
      const float* row = scores + prior * classes;
      if (op.best_class_only) {
        Candidate best{-1, prior, 0};
        for (int64_t label = 1; label < classes; ++label) {
          if (row[label] > best.score && label != background) best = {row[label], prior, label};
        }
        if (best.label > 0 && best.score >= threshold) winners.push_back(best);
      } else {
        for (int64_t label = 0; label < classes; ++label) {
          if (row[label] > threshold && label != background) by_class[label].push_back({row[label], prior, label});
        }
      }
    }
    keep_best(winners, op.most_candidates);
    for (const Candidate& winner : winners) by_class[winner.label].push_back(winner);
    return by_class;
  }

  Corners decode(const Candidate& candidate) const {
    const int64_t length = prior_length(op);
    const float* corners = priors + candidate.prior * length + (length - 4);
    Corners box{corners[0], corners[1], corners[2], corners[3]};
    if (op.pixel_priors) {
      const auto width = static_cast<float>(op.pixel_priors->width);
      const auto height = static_cast<float>(op.pixel_priors->height);
      box = {box.left / width, box.top / height, box.right / width, box.bottom / height};
    }
    const int64_t at = 4 * (op.classes_share_boxes ? candidate.prior : candidate.prior * classes + candidate.label);
    if (prior_offsets != nullptr) box = moved(box, prior_offsets + at, candidate.prior);
    return moved(box, offsets + at, candidate.prior);
  }

  Corners moved(Corners box, const float* offset, int64_t prior) const {
    std::array<float, 4> by{offset[0], offset[1], offset[2], offset[3]};
    if (!op.offsets_include_variance) {
      const float* variances = priors + prior_count * prior_length(op) + prior * 4;
      for (size_t i = 0; i < by.size(); ++i) by[i] *= variances[i];
    }
    if (op.centered) {
      const float width = box.right - box.left;
      const float height = box.bottom - box.top;
      const float x = by[0] * width + (box.left + box.right) / 2;
      const float y = by[1] * height + (box.top + box.bottom) / 2;
      const float half_width = std::exp(by[2]) * width / 2;
      const float half_height = std::exp(by[3]) * height / 2;
      box = {x - half_width, y - half_height, x + half_width, y + half_height};
    } else {
      box = {box.left + by[0], box.top + by[1], box.right + by[2], box.bottom + by[3]};
    }
    return op.clip_before_suppression ? box.clipped() : box;
  }
};

}  // namespace

Dim DetectionOutput::rows_per_image(const Dim& priors, const Dim& classes) const {
  if (most_kept.value_or(0) > 0) return *most_kept;
  return !most_kept && most_candidates.value_or(0) > 0 ? classes * *most_candidates : priors * classes;
}

ElementTypes DetectionOutput::element_types(const Inputs& in) const {
  if (in.size() != 3 && in.size() != 5) throw InvalidModel("it takes 3 or 5 inputs, not {}", in.size());
  for (size_t i = 0; i < in.size(); ++i) {
    if (!is_float(in.element(i))) throw InvalidModel("input {} is {}, not a float", i, in.element(i));
  }
  return {in.element(kOffsets)};
}

Shapes DetectionOutput::shapes(const Inputs& in) const {
  if (most_candidates.value_or(0) < 0 || most_kept.value_or(0) < 0) throw InvalidModel("a limit on boxes is negative");
  const Dim images = in.shape(kOffsets)[0];
  const Shape& priors = in.shape(kPriors);
  const Dim prior_count = floor_div(priors[2], prior_length(*this));
  const Dim classes = floor_div(in.shape(kScores)[1], prior_count);
  const auto expect = [&](Input input, std::string_view what, const Shape& shape) {
    if (in.has(input) && !compatible(in.shape(input), shape)) {
      throw InvalidModel("the {} are {}, but {} priors and {} classes need {}", what, in.shape(input), prior_count,
                         classes, shape);
    }
  };
  const Shape offsets{images, prior_count * 4 * (classes_share_boxes ? 1 : classes)};
  expect(kOffsets, "box offsets", offsets);
  expect(kScores, "scores", {images, prior_count * classes});
  expect(kPriors, "priors",
         {provably_different(priors[0], 1) ? images : priors[0], offsets_include_variance && priors[1] != 2 ? 1 : 2,
          prior_count * prior_length(*this)});
  expect(kObjectness, "objectness scores", {images, prior_count * 2});
  expect(kPriorOffsets, "prior offsets", offsets);
  return {{1, 1, images * rows_per_image(prior_count, classes), kRowLength}};
}

std::string DetectionOutput::attributes() const {
  return AttributeText()
      .add("background_class", background_class.value_or(-1), 0)
      .add("most_candidates", most_candidates)
      .add("most_kept", most_kept)
      .add("score_threshold", score_threshold, 0)
      .add("overlap_threshold", overlap_threshold, 0)
      .add("objectness_threshold", objectness_threshold, 0)
      .flag("centered", centered)
      .flag("classes_share_boxes=false", !classes_share_boxes)
      .flag("offsets_include_variance", offsets_include_variance)
      .flag("clip_before_suppression", clip_before_suppression)
      .flag("clip_after_suppression", clip_after_suppression)
      .flag("best_class_only", best_class_only)
      .add("pixel_priors", pixel_priors ? Ints{pixel_priors->height, pixel_priors->width} : Ints{}, {})
      .text();
}

void DetectionOutput::evaluate(const Inputs& in, Outputs& out) const {
  std::array<Tensor, 5> inputs;
  for (size_t i = 0; i < in.size(); ++i) inputs[i] = converted(in[i], ElementType::f32);
  const auto part = [&](Input input, int64_t image) -> const float* {
    const Tensor& tensor = inputs[input];
    if (!tensor) return nullptr;
    return tensor.values<float>().data() + image % tensor.shape()[0] * (tensor.size() / tensor.shape()[0]);
  };
  const int64_t prior_count = inputs[kPriors].shape()[2] / prior_length(*this);
  const int64_t classes = inputs[kScores].shape()[1] / prior_count;

  Tensor result(ElementType::f32, out.shape(0));
  std::span<float> rows = result.values<float>();
  for (int64_t n = 0; n < inputs[kOffsets].shape()[0]; ++n) {
    const Image image{*this,
                      prior_count,
                      classes,
                      part(kOffsets, n),
                      part(kScores, n),
                      part(kPriors, n),
                      part(kObjectness, n),
                      part(kPriorOffsets, n)};
    for (const Detection& found : image.detect()) {
      const Corners box = clip_after_suppression ? found.box.clipped() : found.box;
      const auto label = static_cast<float>(found.label - (best_class_only ? 1 : 0));
      const std::array row{static_cast<float>(n), label, found.score, box.left, box.top, box.right, box.bottom};
      std::copy(row.begin(), row.end(), rows.begin());
      rows = rows.subspan(kRowLength);
    }
  }
  if (!rows.empty()) rows[0] = -1;
  out.set(0, converted(result, out.element(0)));
}

}  // namespace brink::ops
