// Whether the poison that a scan found is a fault.
#pragma once

#include "engine/probes/scan.hpp"

namespace gpucheck {

// True if the scan found poison that written data is unlikely to have matched by chance.
bool holds_poison(const ScanResult& scan, const Extent& scanned);

// True if the poison lies where a compiler would put padding, in one struct or in an array of them.
bool is_struct_padding(const ScanResult& scan, const Extent& scanned);

// True if it is the same fields of every record in an array.
bool is_unset_field(const ScanResult& scan, const Extent& scanned);

// True if it is a tail that rounding the size up would leave.
bool is_rounding_of_size(const ScanResult& scan, const Extent& scanned);

}  // namespace gpucheck
