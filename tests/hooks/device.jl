# The driver's calls, made as CUDA.jl makes them: with ccall, on a library that is found at run time.
const driver = ENV["STAND_IN_DRIVER"]

succeeded(status) = status == 0 || error("the driver answered $status")

function device_array(dimensions...)
    address = Ref{Ptr{Float32}}()
    succeeded(ccall((:cuMemAlloc_v2, driver), Cint, (Ptr{Cvoid}, Csize_t), address, 4 * prod(dimensions)))
    return unsafe_wrap(Array, address[], dimensions)
end

transfer(to, from) =
    succeeded(ccall((:cuMemcpy, driver), Cint, (Ptr{Cvoid}, Ptr{Cvoid}, Csize_t), to, from, sizeof(from)))
upload(host) = (array = device_array(size(host)...); transfer(array, host); array)
download(array) = (host = zeros(Float32, size(array)); transfer(host, array); host)
free(array) = succeeded(ccall((:cuMemFree_v2, driver), Cint, (Ptr{Cvoid},), array))

succeeded(ccall((:cuInit, driver), Cint, (Cuint,), 0))
succeeded(ccall((:cuDevicePrimaryCtxRetain, driver), Cint, (Ptr{Cvoid}, Cint), Ref{Ptr{Cvoid}}(), 0))
