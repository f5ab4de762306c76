#pragma once

#include <map>
#include <set>
#include <vector>

#include "src/hosts/common/options.hpp"
#include "src/hosts/litert/subgraph.hpp"

namespace inlay::detail::hosts::litert {

/// Which nodes of one of LiteRT's subgraphs Inlay takes. It lasts while the delegate is being applied.
class Claims {
 public:
  Claims(Context& context, const HostOptions& options);

  /// An IntArray.
  std::vector<int> claimed() const;
  /// The model for nodes that LiteRT has put in one partition.
  Subgraph subgraph_of(const DelegateParams& partition) const;

 private:
  std::span<const DelegateParams> preview(const std::vector<int>& nodes) const;
  void find_constant_makers();
  Group nodes_of(const DelegateParams& partition) const;
  void check(const Group& group, const DelegateParams& partition);
  void forbid_fallback(const std::set<int>& kept) const;

  Context& context_;
  Group plan_;
  std::map<int, Operator> operators_;
  NodesByName names_;
  /// By tensor.
  std::multimap<int, int> readers_;
  /// By tensor, the node that makes it from constants alone, as DEQUANTIZE makes weights.
  std::map<int, int> constant_makers_;
  std::set<int> graph_outputs_;
  LeftNodes left_;
};

}  // namespace inlay::detail::hosts::litert
