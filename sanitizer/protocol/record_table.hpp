// The records of docs/journal.md. Writer and reader both take a row's values in the row's order.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <tuple>
#include <vector>

#include "protocol/check_table.hpp"

namespace gpucheck::records {

// An absent field reads as empty, or as its fallback, unless it is `required`. `if_set` is not written when empty.
enum Presence { always, required, if_set };

template <class Written, class Tag = void>  // `Tag` tells apart what is written alike and read differently.
struct Field {
  using Value = Written;
  std::string_view key;
  Presence presence = always;
  int fallback = 0;
};

template <class... Fields>
struct Record {
  constexpr Record(std::string_view name, Fields... each) : type(name), fields(each...) {}
  std::string_view type;
  std::tuple<Fields...> fields;
};

template <class Value>
using Maybe = Field<std::optional<Value>>;
using Text = Field<std::string_view>;
using Texts = Field<std::vector<std::string>>;
using Whole = Field<uint64_t>;
using Series = Field<std::vector<uint64_t>>;
using Index = Maybe<std::array<uint32_t, 3>>;
using Pointer = Field<uint64_t, struct MayBeHexadecimal>;
using Nested = Field<nlohmann::json>;
using Frames = Field<nlohmann::json, struct ListOfFrames>;

inline constexpr Text kType{"type", required};
inline constexpr Whole kId{"id", required};
inline constexpr Frames kStack{"stack"};
inline constexpr Field<double> kSeconds{"seconds"};
inline constexpr Nested kInline{""};  // an object whose keys lie among the record's own

inline constexpr Record kProcess{"process", kInline, Whole{"start_ns"}, Nested{"environment"}};
inline constexpr Record kDevice{"device", Text{"name", required}};
inline constexpr Record kTracer{"tracer", Field<bool>{"active", required}, Text{"reason"}};
inline constexpr Record kNote{"note", Text{"text", required}, Field<bool>{.key = "gap", .fallback = 1}};
inline constexpr Record kFinding{"finding", kId, Field<bool>{"held", if_set}, kInline};
inline constexpr Record kRelease{"release", kId};
inline constexpr Record kWithdraw{"withdraw", kId};
inline constexpr Record kUsage{"usage", kSeconds, Nested{"history"}, Nested{"groups"}, Nested{"advice"}};
inline constexpr Record kLabel{"label", kId, Text{"text"}, kStack};
inline constexpr Record kAllocationSite{"allocation_site", kStack};
inline constexpr Record kExit{"exit", Field<int>{"status"}};

// The parts of the nested objects. One object may have several, as a buffer has kBuffer, kAtFault and kUnwritten.
inline constexpr std::tuple kProgram{Field<int>{"pid", required}, Text{"program"}};
inline constexpr std::tuple kSourceFrame{Text{"function"}, Text{"file"}, Field<int64_t>{"line"},
                                         Text{"traceback", if_set}};
inline constexpr std::tuple kNativeFrame{Text{"module"}, Pointer{"offset"}};

inline constexpr std::tuple kStory{Field<Check>{"check", required}, Field<Severity>{"severity", required},
                                   Text{"message", required}, Texts{"notes"}, Text{"fix"}};
inline constexpr std::tuple kMoment{kSeconds, Whole{"launch"}, kStack, Texts{"ranges", if_set}, Text{"test", if_set}};
inline constexpr std::tuple kModelsTerms{Text{"model", if_set}, Text{"module_path", if_set}, Whole{"step", if_set},
                                         Field<bool>{"in_backward_pass", if_set}};
inline constexpr std::tuple kDetails{Nested{"sites", if_set}, Nested{"kernel", if_set}, Nested{"buffer", if_set}};
inline constexpr std::tuple kAsides{Text{"sites_heading", if_set}, Whole{"collective", if_set}};
inline constexpr std::tuple kRemark{Text{"text"}, kStack};

// A finding's other stacks.
enum class Related { worker, raced, noticed, first_sent, captured, last_launch, allocated, last_written, freed };
inline constexpr auto kRelatedKeys =
    std::to_array<std::string_view>({"worker_stack", "raced_at", "noticed_at", "first_sent_at", "captured_at",
                                     "last_launch_at", "allocated_at", "last_written_at", "freed_at"});

inline constexpr std::tuple kKernel{Text{"name", required}, Index{"block"}, Index{"thread"}};
inline constexpr Maybe<uint64_t> kCodeOffset{"offset"};
inline constexpr std::tuple kCode{Text{"cubin", if_set}, Maybe<std::string_view>{"function"}, kCodeOffset};
inline constexpr std::tuple kRacedCode{Text{"raced_function", if_set}, Whole{"raced_offset", if_set},
                                       Text{"raced_as", if_set}};

inline constexpr std::array<std::string_view, 4> kSpaceNames = {"device", "managed", "pinned", "host"};
inline constexpr std::tuple kBuffer{Text{"name", if_set}, Pointer{"address"}, Whole{"bytes"}, Text{"space"},
                                    Text{"device", if_set}};
inline constexpr std::tuple kAtFault{Maybe<int64_t>{"first"}, Maybe<int64_t>{"end"}};
inline constexpr std::tuple kElements{Text{"type", if_set}, Maybe<std::vector<uint64_t>>{"shape"},
                                      Maybe<std::vector<uint64_t>>{"element"}, Text{"parameter", if_set}};
inline constexpr Whole kUnwrittenBytes{"unwritten_bytes"};
inline constexpr std::tuple kUnwritten{kUnwrittenBytes, Field<int64_t>{"runs_end"}, Nested{"unwritten_runs"}};

inline constexpr std::tuple kWork{Whole{"calls"}, Whole{"bytes"}, kSeconds};
inline constexpr Nested kCallSites{"sites"};     // beside the kWork of a group; each has a kWork and a kStack
inline constexpr Field<double> kShare{"share"};  // beside the kWork of a cost
inline constexpr Nested kCost{"cost"};
inline constexpr std::tuple kAdvice{Whole{"count"}, kCost};
inline constexpr std::tuple kHistory{Field<double>{"step_seconds"}, Series{"memory", if_set},
                                     Series{"uploaded", if_set}, Series{"downloaded", if_set}};
inline constexpr std::tuple kUse{Series{"in_use", if_set}, Nested{"sites", if_set}};  // beside a kHistory
inline constexpr std::tuple kPlottedLine{kStack, Series{"bytes"}};

}  // namespace gpucheck::records
