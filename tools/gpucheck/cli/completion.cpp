#include "cli/completion.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/failure.hpp"
#include "cli/subcommands.hpp"
#include "protocol/options.hpp"

namespace gpucheck::command {
namespace {

template <typename Table>
std::string names_in(const Table& table, std::string_view prefix = "") {
  std::string names;
  for (const auto& row : table) names += fmt::format("{}{}{}", names.empty() ? "" : " ", prefix, row.name);
  return names;
}

bool takes_file(const OptionInfo& row) { return row.value_name == "FILE"; }

// The words that an option takes, between spaces. Empty if its value is free, which capitals show.
std::string choices_of(const OptionInfo& row) {
  if (row.name == "checks") return names_in(kChecks);
  if (row.value_name.empty() || row.value_name.front() < 'a') return "";
  std::string choices(row.value_name);
  std::ranges::replace(choices, '|', ' ');
  return choices;
}

// The first sentence, without what a shell would take for syntax.
std::string description_of(std::string_view meaning) {
  std::string text(meaning.substr(0, std::min(meaning.find(". "), meaning.size() - 1)));
  std::erase_if(text, [](char c) { return std::string_view("'[]\\").find(c) != std::string_view::npos; });
  return text;
}

std::string bash_script() {
  std::string valued;
  std::string values;
  for (const OptionInfo& row : option_table()) {
    if (row.value_name.empty()) continue;
    valued += fmt::format(" --{}", row.name);
    if (takes_file(row)) continue;
    values += fmt::format("    --{}) compopt +o default 2>/dev/null; words='{}' ;;\n", row.name, choices_of(row));
  }
  return fmt::format(R"sh(# bash completion for gpucheck
_gpucheck() {{
  local current=${{COMP_WORDS[COMP_CWORD]}} subcommand=run option='' words='' word i=1
  if ((COMP_CWORD > 1)) && [[ ' {subcommands} ' == *" ${{COMP_WORDS[1]}} "* ]]; then
    subcommand=${{COMP_WORDS[1]}} i=2
  fi
  for ((; i < COMP_CWORD; i++)); do
    word=${{COMP_WORDS[i]}}
    if [[ -n $option ]]; then
      [[ $word == = ]] || option=''
    elif [[ $subcommand != doctor && '{valued} ' == *" $word "* ]]; then
      option=$word
    elif [[ $subcommand == run && $word != -* ]]; then
      # The rest belongs to the program.
      if declare -F _command_offset >/dev/null; then _command_offset "$i"; fi
      return
    fi
  done
  [[ $current == = ]] && current=''
  case $option in
{values}    '')
      if [[ $subcommand == explain ]]; then
        words='{checks}'
      elif [[ $current == -* ]]; then
        words='{options} --help --version'
        [[ $subcommand == doctor ]] && words=--json
      elif [[ $subcommand != report && $current != */* ]]; then
        words=$(compgen -c -- "$current")
        ((COMP_CWORD == 1)) && words+=' {subcommands}'
      fi
      ;;
  esac
  COMPREPLY=()
  while read -r word; do
    [[ -n $word && $word == "$current"* ]] && COMPREPLY+=("$word")
  done <<<"${{words// /$'\n'}}"
  return 0
}}
complete -o default -F _gpucheck gpucheck
)sh",
                     fmt::arg("subcommands", names_in(kSubcommands)), fmt::arg("valued", valued),
                     fmt::arg("values", values), fmt::arg("checks", names_in(kChecks)),
                     fmt::arg("options", names_in(option_table(), "--")));
}

std::string zsh_script() {
  std::string options;
  for (const OptionInfo& row : option_table()) {
    const std::string choices = choices_of(row);
    const std::string action = takes_file(row) ? "_files" : choices.empty() ? " " : '(' + choices + ')';
    options += row.value_name.empty()
                   ? fmt::format("  '--{}[{}]'\n", row.name, description_of(row.meaning))
                   : fmt::format("  '*--{}=[{}]:value:{}'\n", row.name, description_of(row.meaning), action);
  }
  return fmt::format(R"sh(#compdef gpucheck
local subcommand=run
local -a flags=(
{options}  '--help[Show the options and the checks]'
  '--version[Show the version]'
)
local -a subcommands=({subcommands})
if ((CURRENT == 2)); then
  [[ $PREFIX == -* ]] || compadd -a subcommands
elif ((${{subcommands[(Ie)$words[2]]}})); then
  subcommand=$words[2]
  shift words
  ((CURRENT--))
fi
case $subcommand in
  explain) _arguments '1:check:({checks})' ;;
  doctor) _arguments '--json[Print JSON]' '1:program:_files' ;;
  report) _arguments -S $flags '*:report:_files' ;;
  *) _arguments -S $flags '(-)1:program:_command_names -e' '*::arguments:_normal' ;;
esac
)sh",
                     fmt::arg("options", options), fmt::arg("subcommands", names_in(kSubcommands)),
                     fmt::arg("checks", names_in(kChecks)));
}

std::string fish_script() {
  std::string script = "# fish completion for gpucheck\n";
  for (const SubcommandInfo& row : kSubcommands) {
    script += fmt::format("complete -c gpucheck -n __fish_use_subcommand -a {} -d '{}'\n", row.name,
                          description_of(row.meaning));
  }
  script +=
      fmt::format("complete -c gpucheck -n '__fish_seen_subcommand_from explain' -f -a '{}'\n", names_in(kChecks));
  for (const OptionInfo& row : option_table()) {
    const std::string value = row.value_name.empty() ? ""
                              : takes_file(row)      ? " -r"
                                                     : " -x -a '" + choices_of(row) + '\'';
    script += fmt::format("complete -c gpucheck -l {}{} -d '{}'\n", row.name, value, description_of(row.meaning));
  }
  return script + "complete -c gpucheck -s h -l help -d 'Show the options and the checks'\n" +
         "complete -c gpucheck -l version -d 'Show the version'\n";
}

}  // namespace

std::string completion_script(std::string_view shell) {
  if (shell == "bash") return bash_script();
  if (shell == "zsh") return zsh_script();
  if (shell == "fish") return fish_script();
  throw Failure(fmt::format("completion takes bash, zsh or fish, not '{}'", shell));
}

}  // namespace gpucheck::command
