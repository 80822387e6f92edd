// What it takes for a waste of time to be worth a word, and the words.
#pragma once

#include <optional>

#include "engine/base/site_table.hpp"
#include "engine/findings/usage.hpp"

namespace gpucheck {

// What one call site wasted. Times leave out the engine's own waits.
struct Waste {
  const Stack* stack = nullptr;
  std::vector<std::string> ranges;
  Cost cost;
  Seconds active{0};  // from the site's first call to its last
  Seconds run{0};
  bool is_emulated = false;
};

// An emulated device wastes no time, so its advice is priced as on a GPU.
inline constexpr Seconds kTypicalCall{5e-6};
inline constexpr double kTypicalBytesPerSecond = 10e9;

enum class Redundancy { already_there, sent_again, duplicate, round_trip, unchanged_download, never_read };
inline constexpr size_t kRedundancies = 6;

std::optional<Advice> redundant_transfer(const Waste& waste, Redundancy kind, const Stack* first_sent_at);

enum class Stall { idle_wait, free, small_download };

std::optional<Advice> redundant_sync(const Waste& waste, Stall kind, Seconds waited);

// Tells a site that is called on every step from one that is called now and then, by how many of the `launches` made
// meanwhile came from sites that were called just as often.
bool runs_every_step(uint64_t calls, uint64_t launches, const SiteTable<uint64_t>& launch_sites);

// `waste` holds the whole time of the copies.
std::optional<Advice> small_transfers(Waste waste, Activity kind, std::optional<double> large_copy_rate);

}  // namespace gpucheck
