#pragma once

#include <string>

namespace gpucheck {

// For a linked program: makes a journal folder and starts `gpucheck follow` on it. Returns the folder, or nothing if
// the command is not to be had.
std::string start_journal_reader();

}  // namespace gpucheck
