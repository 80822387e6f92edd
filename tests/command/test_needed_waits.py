"""Waits inside Thrust and CUB. The stacks are those of CUDA 13.0's headers, with the template arguments cut short."""

from sandbox import Sandbox, advice, finding, frame

THRUST = "thrust::THRUST_300001_SM_900_NS::"
HEADERS = "/usr/local/cuda/include/cccl/"
WAIT = {"function": "cudaStreamSynchronize"}
MAIN = frame(30, "main", "/app/main.cu")


def thrust(*names):
    """Frames without lines, as in a build without -g."""
    return [{"function": f"void {THRUST}{name}<int*>({THRUST}device_ptr<int>)"} for name in names]


def inlined(name, header):
    """A template that was given a lambda has no namespace in the debug information."""
    return frame(1, name + "<main()::<lambda(int)> >", HEADERS + header)


FETCH = thrust("cuda_cub::trivial_copy_from_device", "cuda_cub::get_value")
FREE = thrust("detail::contiguous_storage<char>::deallocate", "detail::temporary_array<char>::~temporary_array")
REDUCE = thrust("cuda_cub::detail::reduce_n_impl", "cuda_cub::reduce", "reduce")
SEARCH = "system::detail::generic::detail::binary_search"
LOOP = thrust("cuda_cub::parallel_for", "for_each", SEARCH)

NEEDED = {
    "the wait of reduce": thrust("cuda_cub::synchronize") + REDUCE,
    "its download": FETCH + REDUCE,
    "its free": FREE + REDUCE,
    "find": thrust("cuda_cub::find_if_n", "find_if", "find"),
    "what inlining left of max_element": thrust("cuda_cub::__extrema::extrema"),
    "what it left of copy_if": thrust("cuda_cub::detail::DispatchCopyIf<int>::dispatch"),
    "what it left of any": [{"function": f"int {THRUST}cuda_cub::get_value<tag, int*>(tag&, int*)"}],
    "a lambda": [inlined("count_if", "thrust/detail/count.inl")],
    "a name too long to demangle": [{"function": "_ZN6thrust8cuda_cub6uniqueI" + "N1a" * 400}],
    "a search for one value": LOOP + thrust(SEARCH, "lower_bound"),
    "its temporary storage": FREE + thrust(SEARCH, "lower_bound"),
    "CUB": [{"function": "cudaError cub::CUB_300001_SM_900::DeviceSegmentedSort::SortKeys<int>(void*)"}],
}
NEEDLESS = {
    "transform": thrust("cuda_cub::synchronize_optional", "cuda_cub::parallel_for", "transform"),
    "the free of sort": FREE + thrust("cuda_cub::__radix_sort::radix_sort", "stable_sort", "sort"),
    "fill with a lambda": [inlined("fill", "thrust/detail/fill.inl")],
    "vec[i]": FETCH + thrust("reference<int>::strip_const_get_value"),
    "a loop over vec[i]": FETCH + thrust("system::detail::sequential::reduce", "reduce"),
    "a search for many values": LOOP + thrust("system::detail::generic::binary_search", "binary_search"),
    "an iterator with a like name": thrust("counting_iterator<int>::dereference"),
    "the user's own wait": [],
    "the user's own reduce": [frame(9, "reduce", "/app/thrust/reduce.cu")],
    "the user's own allocator": [frame(9, "Pool::deallocate", "/app/main.cu"), *FREE, *REDUCE],
}


class NeededWaits(Sandbox):
    def is_advised(self, frames, check="redundant-sync"):
        usage = {"type": "usage", "advice": [advice(1, 1, 0.5, check) | {"stack": [WAIT, *frames, MAIN]}]}
        self.assertEqual(self.check("--fail-on=advice", usage), len(self.saved()["findings"]), self.err)
        return bool(self.saved()["findings"])

    def test_an_algorithm_that_returns_a_value_may_wait(self):
        self.assertEqual([name for name, frames in NEEDED.items() if self.is_advised(frames)], [])

    def test_no_other_wait_is_excused(self):
        self.assertEqual([name for name, frames in NEEDLESS.items() if not self.is_advised(frames)], [])

    def test_other_advice_and_a_guards_errors_stay(self):
        self.assertTrue(self.is_advised(FETCH + REDUCE, "redundant-transfer"))
        self.assertEqual(self.check("", finding(check="redundant-sync", stack=[WAIT, *REDUCE, MAIN])), 1)
