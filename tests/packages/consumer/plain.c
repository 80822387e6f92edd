#include <gpucheck/gpucheck.h>

int main(void) {
  static float memory[64];
  const gpucheck_operand input = {memory, sizeof memory, 1, 0, GPUCHECK_READ};
  const int device = gpucheck_add_device("device", 0);
  gpucheck_allocated(device, memory, sizeof memory, 0, NULL);
  gpucheck_launch_begin(device, "reader", &input, 1, NULL); /* <- here */
  gpucheck_launch_end();
  return !gpucheck_freeing(memory, NULL);
}
