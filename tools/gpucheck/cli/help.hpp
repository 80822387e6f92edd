// The command's own documentation, made from the tables of subcommands, options and checks.
#pragma once

#include <string>

namespace gpucheck::command {

std::string help_text();

// In the man macros of roff.
std::string manual_page();

}  // namespace gpucheck::command
