// c = a b, with a block for each row and a thread for each column.
extern "C" __global__ void multiply(float* c, const float* a, const float* b, int side) {
  float sum = 0;
  for (int k = 0; k < side; ++k) sum += a[blockIdx.x * side + k] * b[k * side + threadIdx.x];
  c[blockIdx.x * side + threadIdx.x] = sum;
}
