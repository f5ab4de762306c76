// Runs the cases of one suite. Those tagged with a need that is not met are left out, and listed as skipped.

#if __has_include(<catch2/catch_session.hpp>)
#include <catch2/catch_session.hpp>
#include <catch2/catch_test_case_info.hpp>
#include <catch2/interfaces/catch_interfaces_capture.hpp>
#include <catch2/interfaces/catch_interfaces_registry_hub.hpp>
#include <catch2/interfaces/catch_interfaces_testcase.hpp>
#else
#define CATCH_CONFIG_RUNNER
#include <catch2/catch.hpp>
#endif

#include <cfenv>
#include <filesystem>
#include <iostream>

#include "tests/support/build.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/system.hpp"

namespace {

struct Need {
  const char* tag;
  bool is_met;
  const char* otherwise;
};

bool can_trap() {
  const bool can = inlay::test::set_float_traps(FE_DIVBYZERO) >= 0;
  inlay::test::set_float_traps(0);
  return can;
}

}  // namespace

void inlay::test::note_skipped(const std::string& reason) {
  std::cout << "skipped: " << Catch::getResultCapture().getCurrentTestName() << ": " << reason << '\n';
}

int main(int argc, char** argv) {
  Catch::Session session;
  if (const int status = session.applyCommandLine(argc, argv); status != 0) return status;
  const Need needs[] = {
      {"[needs-opencl]", inlay::test::has_opencl, "this build has no OpenCL back end"},
      {"[needs-shared]", std::filesystem::exists("../shared/models"), "there is no ../shared/models"},
      {"[needs-traps]", can_trap(), "this processor or C library cannot trap"}};
  std::vector<std::string>& filters = session.configData().testsOrTags;
  const bool runs_all = filters.empty();
  for (const Need& need : needs) {
    if (need.is_met) continue;
    if (filters.empty()) filters.emplace_back("~[.]");
    filters.push_back(std::string("~") + need.tag);
    for (const auto& test : Catch::getRegistryHub().getTestCaseRegistry().getAllTests()) {
      if (runs_all && test.getTestCaseInfo().tagsAsString().find(need.tag) != std::string::npos)
        std::cout << "skipped: " << test.getTestCaseInfo().name << ": " << need.otherwise << '\n';
    }
  }
  return session.run();
}
