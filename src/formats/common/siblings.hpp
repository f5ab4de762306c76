#pragma once

#include <memory>

#include <inlay/detail/partition/sibling_weights.hpp>

#include "src/formats/common/digest.hpp"

namespace inlay::detail {

/// For ModelSource::siblings.
inline std::shared_ptr<SiblingWeights> make_sibling_weights() {
  return std::make_shared<SiblingWeights>([](Bytes bytes) { return to_string(digest_of(bytes)); });
}

}  // namespace inlay::detail
