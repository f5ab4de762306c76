#pragma once

#include <string>
#include <string_view>

#include <inlay/detail/support/text.hpp>

namespace inlay::test {

/// A program as NVIDIA's compiler lays it out, whose kernel `name` takes IN(x), an int and an int4.
inline std::string sample_ptx(std::string_view name, std::string_view body = "",
                              std::string_view outside = "") {
  return detail::text("//\n.version 9.0\n.target sm_90, texmode_independent\n.address_size 64\n", outside,
                      "\n.entry other(\n)\n{\n\tcall.uni f;\n}\n.entry ", name, R"((
	.param .u64 .ptr .global .align 1 k_param_0,
	.param .u64 k_param_1,
	.param .u32 k_param_2,
	.param .align 16 .b8 k_param_3[16]
)
.reqntid 64, 1, 1
{
	.reg .b32 	%r<9>;
)",
                      body, "\n\tret;\n\n}\n");
}

/// One with a token's kernel, which takes a bundle of two buffers and 128 bytes.
inline std::string sample_token_ptx(std::string_view name) {
  return detail::text("//\n.version 9.0\n.entry ", name, R"((
	.param .u64 .ptr .global .align 1 k_param_0,
	.param .u64 .ptr .global .align 1 k_param_1,
	.param .align 8 .b8 k_param_2[96],
	.param .align 16 .b8 k_param_3[128]
)
{
	//unless_first pace;
	//await_earlier_launches prefetching
}
)");
}

}  // namespace inlay::test
