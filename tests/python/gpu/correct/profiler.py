# note: stepped aside
import torch
from repeatable import digest
from torch.profiler import ProfilerActivity, profile

values = torch.randn(256, 256, device="cuda").tanh()
with profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]) as recording:
    values = (values @ values).sigmoid()
    torch.cuda.synchronize()
kernels = [event.name for event in recording.events() if event.device_type == torch.autograd.DeviceType.CUDA]
assert any("sigmoid" in name for name in kernels), kernels
print("values", digest([values.cos()]))
