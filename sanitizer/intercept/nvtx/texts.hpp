// The texts that a program gives to NVTX, in UTF-8.
#pragma once

#include <nvtx3/nvToolsExt.h>

#include <string>

namespace gpucheck::nvtx {

std::string text_of(const char* text);
std::string text_of(const wchar_t* text);
std::string text_of(int32_t type, const nvtxMessageValue_t& message);
std::string text_of(const nvtxEventAttributes_t* event);

// For domains and registered strings. False if there is no room for more.
bool remember_handle(const void* handle, std::string name);
std::string name_of_handle(const void* handle);

}  // namespace gpucheck::nvtx
