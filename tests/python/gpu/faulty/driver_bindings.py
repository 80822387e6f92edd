# expect: uninit-download
import sys

from cuda.bindings import driver


def call(function, *arguments):
    status, *results = function(*arguments)
    assert status == driver.CUresult.CUDA_SUCCESS, status
    return results[0] if results else None


call(driver.cuInit, 0)
call(driver.cuCtxSetCurrent, call(driver.cuDevicePrimaryCtxRetain, call(driver.cuDeviceGet, 0)))
buffer = call(driver.cuMemAlloc, 4096)  # <- allocated_at
call(driver.cuMemsetD8, buffer, 0, 4096 if "fixed" in sys.argv else 1024)
call(driver.cuMemcpyDtoH, bytearray(4096), buffer, 4096)  # <- stack
call(driver.cuMemFree, buffer)
