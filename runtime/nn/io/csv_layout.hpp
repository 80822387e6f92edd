// Works out, from its first records, how a CSV file is laid out.
#pragma once

#include "io/csv_records.hpp"

namespace gpucheck::nn::detail {

// The one that Excel's "sep=" line names, or else the one that gives the most records the same number of fields.
char find_separator(std::string_view text);

// Reads past titles and notes, up to and including the row of column names. Throws if there is none.
Record take_header(RecordReader& reader, const std::string& path);

}  // namespace gpucheck::nn::detail
