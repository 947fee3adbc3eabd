/* The CUDA functions that must do more than report success. See cuda_stand_in.py. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SUCCESS = 0, OUT_OF_MEMORY = 2, DEVICE_ALIGNMENT = 256 };

/* Faults: see cuda_stand_in.py. Each library has its own copy of this file, so they share only the environment. */

static long setting(const char *name, long otherwise) { return getenv(name) ? atol(getenv(name)) : otherwise; }

static const char *fault_text(const char *otherwise) {
    return getenv("STAND_IN_TEXT") ? getenv("STAND_IN_TEXT") : otherwise;
}

int cublasSgemm_v2(void) { return setting("STAND_IN_CUBLAS", SUCCESS); }

int cublasGemmEx(void) { return cublasSgemm_v2(); }

int cudnnPoolingForward(void) {
    if (getenv("STAND_IN_ABORT")) {
        fprintf(stderr, "%s\n", getenv("STAND_IN_ABORT"));
        abort();
    }
    if (getenv("STAND_IN_ILLEGAL_ACCESS")) {
        setenv("STAND_IN_ERROR", "700", 1);
        setenv("STAND_IN_ERROR_DELAY", getenv("CUDA_LAUNCH_BLOCKING") ? "0" : "1", 1);
    }
    return setting("STAND_IN_CUDNN", SUCCESS);
}

int cudaGetLastError(void) {
    int is_delayed = setting("STAND_IN_ERROR_DELAY", 0);
    unsetenv("STAND_IN_ERROR_DELAY");
    return is_delayed ? SUCCESS : setting("STAND_IN_ERROR", SUCCESS);
}

/* Memory: the device's is the host's. */

int cudaMemGetInfo(size_t *available, size_t *total) {
    *total = setting("STAND_IN_TOTAL_BYTES", 16l << 30);
    *available = setting("STAND_IN_FREE_BYTES", *total);
    return SUCCESS;
}

int cudaMalloc(void **block, size_t size) {
    if (size > setting("STAND_IN_FREE_BYTES", setting("STAND_IN_TOTAL_BYTES", 16l << 30))) return OUT_OF_MEMORY;
    return posix_memalign(block, DEVICE_ALIGNMENT, size ? size : 1) ? OUT_OF_MEMORY : SUCCESS;
}

int cudaFree(void *block) {
    free(block);
    return SUCCESS;
}

int cudaMallocHost(void **block, size_t size) {
    return posix_memalign(block, DEVICE_ALIGNMENT, size ? size : 1) ? OUT_OF_MEMORY : SUCCESS;
}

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

const char *cudaGetErrorName(int code) { return fault_text("cudaErrorStandIn"); }

const char *cublasGetStatusString(int code) { return fault_text("stand-in"); }

const char *cudnnGetErrorString(int code) { return fault_text("stand-in"); }

const char *cudaGetErrorString(int code) {
    if (code == OUT_OF_MEMORY) return "out of memory";
    return code == INVALID_DEVICE ? "invalid device ordinal" : "an error of the stand-in";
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
