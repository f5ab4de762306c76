#include <inlay/passes/rewrite.hpp>

namespace inlay::detail {

Result<Graph> rewrite(Graph graph, const RewriteOptions& /*options*/) { return graph; }

}  // namespace inlay::detail
