// Writes a journal as the engine would. Each argument is a step:
//   {...}       append this record          fault       append a finding with a real stack, and wait for its report
//   count=N     set the count of finding 0  torn        append half a line
//   !COMMAND    run a shell command         verdict     wait for a linked program's verdict, and exit with it
//   kill        die by SIGKILL              launches=N  count N traced launches
//   errors=N    count N distinct errors
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <string>

#include "protocol/record_writer.hpp"
#include "protocol/tally.hpp"

namespace {

using namespace gpucheck::records;
using gpucheck::operator""_check;

struct Journal {
  int fd = -1;
  gpucheck::Tally* tally = nullptr;
  std::string program;
  uint64_t bytes = 0;

  void append(const std::string& text) { bytes += static_cast<uint64_t>(write(fd, text.data(), text.size())); }
};

Journal open_journal(const char* folder, const std::string& program) {
  const std::string pid = std::to_string(getpid());
  const std::string stem = folder + ('/' + pid);
  const int tally_file = open((stem + ".tally").c_str(), O_RDWR | O_CREAT, 0600);
  if (ftruncate(tally_file, sizeof(gpucheck::Tally)) != 0) std::abort();
  void* tally = mmap(nullptr, sizeof(gpucheck::Tally), PROT_READ | PROT_WRITE, MAP_SHARED, tally_file, 0);
  Journal journal{open((stem + ".journal").c_str(), O_WRONLY | O_CREAT | O_APPEND, 0600),
                  static_cast<gpucheck::Tally*>(tally), program};
  json environment = json::object();
  if (const char* rank = std::getenv("RANK")) environment["RANK"] = rank;
  journal.append(line(kProcess, with({}, kProgram, getpid(), "writer"), 1'000'000'000, environment));
  return journal;
}

[[gnu::noinline]] void report_caller(Journal& journal) {
  void* caller = __builtin_return_address(0);
  Dl_info info;
  link_map* module = nullptr;
  dladdr1(caller, &info, reinterpret_cast<void**>(&module), RTLD_DL_LINKMAP);
  const json frame = with({}, kNativeFrame, journal.program, reinterpret_cast<uintptr_t>(caller) - 1 - module->l_addr);
  const json story = with({}, kStory, "uninit-read"_check, gpucheck::Severity::error, "read 4 bytes", {}, "");
  journal.append(line(kFinding, 0, false, with(story, kMoment, 0, 0, json::array({frame}), {}, "")));
  while (journal.tally->journal_bytes_reported < journal.bytes) usleep(1000);
}

[[gnu::always_inline]] inline void inlined_helper(Journal& journal) {
  report_caller(journal);  // <- inner
}

[[gnu::noinline]] void faulty_step(Journal& journal) {
  inlined_helper(journal);  // <- outer
  ++(*journal.tally)[gpucheck::Counter::gpu_calls];
}

}  // namespace

int main(int argc, char** argv) {
  const char* folder = std::getenv("GPUCHECK_JOURNAL");
  if (!folder) return 2;
  Journal journal = open_journal(folder, argv[0]);
  gpucheck::Tally& tally = *journal.tally;
  for (int i = 1; i < argc; ++i) {
    const std::string step = argv[i];
    if (step.starts_with('{')) journal.append(step + '\n');
    if (step.starts_with('!') && std::system(step.c_str() + 1) != 0) return 3;
    if (step.starts_with("count=")) tally.finding_counts[0] = std::stoull(step.substr(6));
    if (step.starts_with("launches=")) {
      tally[gpucheck::Counter::launches] = tally[gpucheck::Counter::launches_traced] = std::stoull(step.substr(9));
    }
    if (step.starts_with("errors=")) tally[gpucheck::Counter::errors] = std::stoull(step.substr(7));
    if (step == "fault") faulty_step(journal);
    if (step == "torn") journal.append(R"({"type":"fin)");
    if (step == "kill") raise(SIGKILL);
    if (step == "verdict") {
      while (tally.verdict == 0) usleep(1000);
      return static_cast<int>(tally.verdict - 1);
    }
  }
}
