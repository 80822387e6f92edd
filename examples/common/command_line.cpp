#include "common/command_line.hpp"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <cstdio>

namespace {

void add(CLI::App& app, const Option& option) {
  std::visit(
      [&]<class T>(T* value) {
        if constexpr (std::is_same_v<T, bool>) {
          app.add_flag(option.name, *value, option.help);
        } else {
          CLI::Option* const added = app.add_option(option.name, *value, option.help);
          added->required(option.name[0] != '-');
          if constexpr (std::is_same_v<T, size_t>) added->check(CLI::Range(0LL, 1LL << 62).description(""));
          if constexpr (std::is_class_v<T> && !std::is_same_v<T, std::string>) {
            added->allow_extra_args(false);
          } else if constexpr (!std::is_same_v<T, char>) {
            added->capture_default_str();
          }
        }
      },
      option.value);
}

}  // namespace

int run_example(int argc, char** argv, const char* summary, const std::vector<Option>& options,
                const std::function<void()>& example) {
  CLI::App app(summary);
  try {
    for (const Option& option : options) add(app, option);
    app.parse(argc, argv);
    example();
    return 0;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  } catch (const std::bad_alloc&) {
    std::fputs("error: the host is out of memory\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
  }
  return 1;
}
