/* Loads libsoxr, and calls it. */
#include "codec/audio/resampler.h"

#ifdef HAVE_SOXR_H

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <soxr.h>

static struct {
    bool is_loaded;
    __typeof__(soxr_quality_spec) *quality_spec;
    __typeof__(soxr_runtime_spec) *runtime_spec;
    __typeof__(soxr_create) *create;
    __typeof__(soxr_process) *process;
    __typeof__(soxr_delete) *delete;
} soxr;

#define FIND(library, name) (soxr.name = (__typeof__(soxr.name))dlsym(library, "soxr_" #name))

static void load(void) {
    cpu_set_t cores[8]; /* room for 8,192 */
    bool knows_cores = sched_getaffinity(0, sizeof cores, cores) == 0;
    void *library = dlopen("libsoxr.so.0", RTLD_NOW | RTLD_LOCAL);
    if (knows_cores)
        sched_setaffinity(0, sizeof cores, cores);
    soxr.is_loaded = library && FIND(library, quality_spec) && FIND(library, runtime_spec) &&
                     FIND(library, create) && FIND(library, process) && FIND(library, delete);
}

/* The arguments are always valid, so only an allocation can fail. */
static shf_status status_of(soxr_error_t error, shf_error *err) {
    return error ? shf_fail(err, SHF_ERR_NOMEM, "libsoxr failed: %s", error) : SHF_OK;
}

shf_status shf_resampler_new(shf_resampler **out, uint32_t from_rate, uint32_t to_rate,
                             uint32_t channels, shf_resampling quality, shf_error *err) {
    static const unsigned long recipes[] = {SOXR_QQ, SOXR_LQ, SOXR_MQ, SOXR_HQ, SOXR_VHQ};
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    *out = NULL;
    pthread_once(&once, load);
    if (!soxr.is_loaded)
        return shf_fail(err, SHF_ERR_USAGE,
                        "changing the rate needs libsoxr.so.0, which could not be loaded; install "
                        "libsoxr0 (conda: soxr)");
    soxr_quality_spec_t filter = soxr.quality_spec(recipes[quality], 0);
    soxr_runtime_spec_t one_thread = soxr.runtime_spec(1);
    soxr_error_t error = NULL;
    *out = soxr.create(from_rate, to_rate, channels, &error, NULL, &filter, &one_thread);
    return status_of(error, err);
}

void shf_resampler_free(shf_resampler *resampler) {
    if (resampler)
        soxr.delete(resampler);
}

shf_status shf_resampler_run(shf_resampler *resampler, shf_resampler_step *step, shf_error *err) {
    return status_of(soxr.process(resampler, step->input, step->input_count, &step->input_count,
                                  step->output, step->output_count, &step->output_count),
                     err);
}

#else

static shf_status absent(shf_error *err) {
    return shf_fail(err, SHF_ERR_USAGE,
                    "changing the rate needs libsoxr, which shardfeed was built without; install "
                    "libsoxr-dev (conda: soxr) and build again");
}

shf_status shf_resampler_new(shf_resampler **out, uint32_t from_rate, uint32_t to_rate,
                             uint32_t channels, shf_resampling quality, shf_error *err) {
    (void)from_rate;
    (void)to_rate;
    (void)channels;
    (void)quality;
    *out = NULL;
    return absent(err);
}

void shf_resampler_free(shf_resampler *resampler) {
    (void)resampler;
}

shf_status shf_resampler_run(shf_resampler *resampler, shf_resampler_step *step, shf_error *err) {
    (void)resampler;
    (void)step;
    return absent(err);
}

#endif
