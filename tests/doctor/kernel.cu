__global__ void increment(int* value) { ++*value; }
