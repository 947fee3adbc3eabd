/* The CUDA functions that must do more than report success. See cuda_stand_in.py. */

#include <stdlib.h>
#include <string.h>

enum { SUCCESS = 0, OUT_OF_MEMORY = 2, DEVICE_ALIGNMENT = 256 };

/* Memory: the device's is the host's. */

int cudaMalloc(void **block, size_t size) {
    return posix_memalign(block, DEVICE_ALIGNMENT, size ? size : 1) ? OUT_OF_MEMORY : SUCCESS;
}

int cudaFree(void *block) {
    free(block);
    return SUCCESS;
}

int cudaMallocHost(void **block, size_t size) { return cudaMalloc(block, size); }

int cudaFreeHost(void *block) { return cudaFree(block); }

int cudaMemcpy(void *target, const void *source, size_t size) {
    memmove(target, source, size);
    return SUCCESS;
}

int cudaMemcpyAsync(void *target, const void *source, size_t size) { return cudaMemcpy(target, source, size); }

/* Devices: there is one. */

enum { INVALID_DEVICE = 101 };

int cudaGetDeviceCount(int *count) {
    *count = 1;
    return SUCCESS;
}

int cudaGetDevice(int *device) {
    *device = 0;
    return SUCCESS;
}

int cudaSetDevice(int device) { return device == 0 ? SUCCESS : INVALID_DEVICE; }

/* The provider prints these, so they must not be null. */

const char *cudaGetErrorName(int code) { return "cudaErrorStandIn"; }

const char *cudaGetErrorString(int code) {
    return code == INVALID_DEVICE ? "invalid device ordinal" : "out of memory";
}

/* cuDNN: the provider takes a null handle to mean that it is not installed. */

int cudnnCreate(void **handle) {
    static char context;
    *handle = &context;
    return SUCCESS;
}
