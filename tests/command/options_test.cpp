#include "protocol/options.hpp"

#include "support.hpp"

using namespace gpucheck;
using namespace command_tests;

TEST_CASE("Every option sets its field", "[options]") {
  const Options options = parse_options(
      "--json 'my report.json' --fail-on=never --error-exitcode 9 --color=always --poison=OFF --trace all "
      "--budget=7.5% --quarantine=128MiB --stack-depth=8 --tracer-library=a\\ b.so");
  CHECK(options.json == "my report.json");
  CHECK(!options.fail_on);
  CHECK(options.error_exitcode == 9);
  CHECK(options.color == ColorMode::always);
  CHECK(!options.poison);
  CHECK(options.trace == TraceMode::all);
  CHECK(options.budget == Approx(0.075));
  CHECK(options.quarantine_mib == 128);
  CHECK(options.stack_depth == 8);
  CHECK(options.tracer_library == "a b.so");
  CHECK(to_text(parse_options(to_text(options))) == to_text(options));
}

TEST_CASE("--strict moves only what is at its default", "[options]") {
  const Options strict = parse_options("--strict --stop-on-error");
  CHECK((strict.trace == TraceMode::all && strict.fail_on == Severity::warning && strict.stop_on_error));
  CHECK(parse_options("--fail-on=advice --strict").fail_on == Severity::advice);
  CHECK(parse_options(to_text(parse_options("--strict --trace=first"))).trace == TraceMode::first);
}

TEST_CASE("--checks picks checks, or leaves some out", "[options]") {
  const Options only = parse_options(to_text(parse_options("--checks 'Leak, bad-copy,'")));
  CHECK((only.wants("leak"_check) && only.wants("bad-copy"_check) && !only.wants("uninit-read"_check)));
  const Options without = parse_options("--checks -leak");
  CHECK((!without.wants("leak"_check) && without.wants("uninit-read"_check)));
  CHECK_THROWS_AS(parse_options("--checks=leaks"), OptionError);
}

TEST_CASE("Kernel filters take Compute Sanitizer's syntax", "[options]") {
  const auto wants_relu = [](const std::string& text) {
    return parse_options(to_text(parse_options(text))).wants_kernel("_Z4reluPfi", "relu(float*, int)");
  };
  CHECK(wants_relu(""));
  CHECK(wants_relu("--kernel-name '(float*, int)'"));
  CHECK(wants_relu("--kernel-name kns=gemm,kernel_name=_Z4reluPfi"));
  CHECK(wants_relu("--kernel-name gemm --kernel-name 'regex=^_Z[0-9]{1,2}re'"));
  CHECK(!wants_relu("--kernel-name kne=_Z4relu"));
  CHECK(!wants_relu("--kernel-name relu --kernel-name-exclude kernel_substring=Pf"));
  for (const char* bad : {"knx=a", "kns=", "regex=(", "'regex=\\d'"}) {
    CHECK_THROWS_AS(parse_options(std::string("--kernel-name ") + bad), OptionError);
  }
}

TEST_CASE("A path names the variables that tell processes apart", "[options]") {
  CHECK(parse_options("--html 50%-%%q{A}-%q{JOB}.%p").identifying_variables().back() == "JOB");
  CHECK_THROWS_AS(parse_options("--json r.%q{RANK.json"), OptionError);
  CHECK_THROWS_AS(parse_options("--json r.%q{}.json"), OptionError);
}

TEST_CASE("Options survive the files that people keep them in", "[options]") {
  const std::string text = GENERATE("\xEF\xBB\xBF--trace=all\r\n--poison=off\r\n", "\"--trace=all --poison=off\"\r",
                                    "'--trace all --poison off'", "\t--trace='all'  --poison=\" off \" ");
  CHECK(to_text(parse_options(text)) == "--poison=off --trace=all");
}

TEST_CASE("A bad option's error names the value and what would work", "[options]") {
  CHECK_THROWS_WITH(parse_options("--trace=some"), "--trace takes first, all or none, not 'some'");
  CHECK_THROWS_WITH(parse_options("--budget=2,5"), "--budget takes a percentage from 0 to 100, not '2,5'");
  CHECK_THROWS_WITH(parse_options("--budget=nan"), "--budget takes a percentage from 0 to 100, not 'nan'");
  CHECK_THROWS_WITH(parse_options("--stack-depth=-1"), "--stack-depth takes a whole number from 1 to 256, not '-1'");
  CHECK_THROWS_WITH(parse_options("--json --trace=all"), "--json needs a value, as in --json=FILE");
  CHECK_THROWS_WITH(parse_options("--json 'a"), "the quote ' before 'a' is never closed");
  CHECK_THROWS_AS(parse_options("--quarantine=1GiB"), OptionError);
  CHECK_THROWS_AS(parse_options("--jason=a"), OptionError);
  CHECK_THROWS_AS(parse_options(std::string(1 << 20, ' ')), OptionError);
}

TEST_CASE("Any path comes back from the options' text", "[options]") {
  std::mt19937 random(1);
  const std::string alphabet = "ab -=\"'\\\t\r\n\xC3\xA9";
  for (int round = 0; round < 2000; ++round) {
    Options options;
    for (auto left = random() % 12; left > 0; --left) options.json += alphabet[random() % alphabet.size()];
    REQUIRE(parse_options(to_text(options)).json == options.json);
  }
}

TEST_CASE("Damaged options are refused or in range", "[options]") {
  std::mt19937 random(2);
  for (int round = 0; round < 2000; ++round) {
    try {
      const Options options = parse_options(damaged("--budget=50 --json \"a b\" --stack-depth 200", random));
      REQUIRE((options.budget >= 0 && options.budget <= 1 && options.stack_depth >= 1 && options.stack_depth <= 256));
    } catch (const OptionError& error) {
      REQUIRE(*error.what() != '\0');
    }
  }
}

TEST_CASE("The manual has each option's row", "[options]") {
  std::string manual = read_file(PROJECT_DIR "/docs/options.md");
  std::erase(manual, '\\');
  for (const OptionInfo& option : option_table()) {
    const std::string fallback = option.get(Options{});
    const std::string row = "| `--" + std::string(option.name) + (option.value_name.empty() ? "" : " ") +
                            std::string(option.value_name) + "` | " + (fallback.empty() ? "" : '`' + fallback + "` ") +
                            "| " + std::string(option.meaning) + " |";
    INFO(row);
    CHECK(has(manual, row));
  }
}
