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

/* The start of cudaDeviceProp in CUDA 13. Kernels size their launches by it, and refuse zeros. */
struct properties {
    char name[256], identifiers[32];
    size_t memory, shared_memory_per_block;
    int registers_per_block, warp_size;
    size_t pitch;
    int threads_per_block, block_size[3], grid_size[3];
    size_t constant_memory;
    int major, minor;
    size_t texture_alignments[2];
    int multiprocessors;
};

int cudaGetDeviceProperties(struct properties *device) {
    *device = (struct properties){
        .name = "stand-in",
        .memory = 16ul << 30,
        .shared_memory_per_block = 48 << 10,
        .warp_size = 32,
        .threads_per_block = 1024,
        .block_size = {1024, 1024, 64},
        .grid_size = {0x7fffffff, 65535, 65535},
        .major = 7,
        .minor = 5,
        .multiprocessors = 1,
    };
    return SUCCESS;
}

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

/* Recurrent layers copy their weights into cuDNN's layout at load. Here that layout is empty. */

int cudnnGetTensorNdDescriptor(void *tensor, int wanted, int *type, int *rank, int *sizes, int *strides) {
    *rank = wanted;
    memset(sizes, 0, wanted * sizeof(int));
    memset(strides, 0, wanted * sizeof(int));
    return SUCCESS;
}

int cudnnGetRNNWeightSpaceSize(void *handle, void *layer, size_t *size) {
    *size = DEVICE_ALIGNMENT;
    return SUCCESS;
}

int cudnnDropoutGetStatesSize(void *handle, size_t *size) {
    *size = DEVICE_ALIGNMENT;
    return SUCCESS;
}

int cudnnGetRNNTempSpaceSizes(void *handle, void *layer, int mode, void *input, size_t *work, size_t *reserve) {
    *work = *reserve = 0;
    return SUCCESS;
}

/* TensorRT: listing the kernels starts its provider too, which calls methods of this C++ object. */

static long nothing(void) { return 0; }

void *getPluginRegistry(void) {
    static long (*methods[64])(void) = {[0 ... 63] = nothing};
    static void *registry = methods;
    return &registry;
}
