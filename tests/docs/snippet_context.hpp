// What the manual's snippets may use without declaring it; test_snippets.py says how they are compiled.
// Nothing here is defined, since they are not linked.

#include <unistd.h>

#include <chrono>
#include <cstddef>
#include <iostream>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include <inlay/generate.hpp>
#include <inlay/inlay.hpp>

#if INLAY_WITH_OPENCL
#include <inlay/opencl.hpp>

extern cl_context context;
extern cl_command_queue queue;
extern cl_mem ring;
extern cl_mem scores;
extern cl_event frame_ready;
extern std::size_t offset;
#endif

extern inlay::Runtime runtime;
extern inlay::Model model;
extern inlay::Runner runner;
extern inlay::Tensor<float> image;

extern std::span<std::byte> buffer;
extern std::vector<std::byte> labels;
extern std::stop_source stopper;
extern inlay::CacheToken sha256_of_the_download;

std::string download();
bool read_frame(inlay::Tensor<float>& frame);
void show(inlay::TensorView<const float> result);

// As in Android's <android/asset_manager.h>.
// NOLINTBEGIN(readability-identifier-naming)
struct AAsset;
extern struct AAssetManager* assets;
inline constexpr int AASSET_MODE_UNKNOWN = 0;
AAsset* AAssetManager_open(AAssetManager* manager, const char* name, int mode);
int AAsset_openFileDescriptor64(AAsset* asset, off64_t* start, off64_t* length);
void AAsset_close(AAsset* asset);
// NOLINTEND(readability-identifier-naming)
