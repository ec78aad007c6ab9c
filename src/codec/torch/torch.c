/* The torch codec: finds the pickles and extra files in an archive. */
#include "codec/torch/torch.h"

#include <stdlib.h>

static const char *below_root(const char *name) {
    const char *slash = strchr(name, '/');
    return slash ? slash + 1 : name;
}

bool shf_torch_wants_shapes(const char *name) {
    name = below_root(name);
    return strcmp(name, "data.pkl") == 0 || strcmp(name, "constants.pkl") == 0 ||
           strcmp(name, "byteorder") == 0 || shf_starts_with(name, "extra/");
}

bool shf_torch_wants_all(const char *name) {
    return shf_torch_wants_shapes(name) || shf_starts_with(below_root(name), "data/") ||
           shf_starts_with(below_root(name), "constants/");
}

shf_status shf_torch_sniff(const void *data, size_t size, shf_error *err) {
    if (size >= 2 && memcmp(data, "PK", 2) == 0)
        return SHF_OK;
    if (size && *(const uint8_t *)data == 0x80)
        return shf_fail(err, SHF_ERR_UNSUPPORTED,
                        "it is a bare pickle, as from PyTorch before 1.6; load it and save it "
                        "again with a later torch.save");
    return shf_fail(err, SHF_ERR_FORMAT,
                    "it is not a zip, so it is not from torch.save; check the file, which may be a "
                    "Git LFS pointer or in another format");
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const shf_zip_record *)a)->name, ((const shf_zip_record *)b)->name);
}

shf_zip_record *shf_torch_record(const shf_zip_records *zip, const char *name) {
    return zip->count ? bsearch(&(shf_zip_record){.name = (char *)name}, zip->records, zip->count,
                                sizeof(shf_zip_record), by_name)
                      : NULL;
}

static shf_status unpickle(shf_value **out, shf_rebuilder *rebuilder, const shf_zip_record *text,
                           shf_error *err) {
    SHF_CLEANUP(shf_pickle_free) shf_pickle pickle = {0};
    SHF_TRY(shf_pickle_parse(&pickle, text->storage->data, text->size, err));
    return shf_torch_rebuild(out, rebuilder, pickle.root, err);
}

/* A frozen module keeps its weights in constants.pkl. */
static shf_status add_constants(shf_value *module, shf_rebuilder *rebuilder, shf_error *err) {
    const shf_zip_record *text = shf_torch_record(rebuilder->zip, "constants.pkl");
    shf_value *constants = NULL;
    rebuilder->folder = "constants";
    if (text)
        SHF_TRY(unpickle(&constants, rebuilder, text, err));
    if (constants && constants->count)
        return shf_value_put(module, "constants", constants, SHF_OK, err);
    shf_value_free(constants);
    return SHF_OK;
}

static shf_status add_extras(shf_value *module, const shf_zip_records *zip, shf_error *err) {
    for (const shf_zip_record *each = zip->records; each < zip->records + zip->count; each++) {
        if (!shf_starts_with(each->name, "extra/") || !each->storage)
            continue;
        shf_value *item;
        SHF_TRY(shf_value_of_data(&item, SHF_VALUE_BYTES, each->storage->data, each->size, err));
        SHF_TRY(shf_value_put(module, each->name, item, SHF_OK, err));
    }
    return SHF_OK;
}

shf_status shf_torch_load(shf_value **out, shf_zip_records *zip, shf_error *err) {
    for (size_t i = 0; i < zip->count; i++) {
        char *name = zip->records[i].name;
        memmove(name, below_root(name), strlen(below_root(name)) + 1);
    }
    if (zip->count)
        qsort(zip->records, zip->count, sizeof(shf_zip_record), by_name);
    const shf_zip_record *text = shf_torch_record(zip, "data.pkl"),
                         *order = shf_torch_record(zip, "byteorder");
    *out = NULL;
    if (!text)
        return shf_fail(err, SHF_ERR_FORMAT,
                        "this zip has no data.pkl, so it is not from torch.save or torch.jit.save");
    shf_rebuilder rebuilder = {.zip = zip,
                               .big_endian = order && shf_starts_with(order->storage->data, "big"),
                               .budget = shf_min(zip->max_bytes, 512 * SHF_MIB),
                               .folder = "data"};
    SHF_TRY(unpickle(out, &rebuilder, text, err));
    if ((*out)->kind != SHF_VALUE_DICT)
        return SHF_OK;
    shf_status status = add_constants(*out, &rebuilder, err);
    if (!status)
        status = add_extras(*out, zip, err);
    if (status) {
        shf_value_free(*out);
        *out = NULL;
    }
    return status;
}

static shf_status decode_torch(shf_value **out, const shf_field *field, shf_codec_job *job,
                               shf_error *err) {
    SHF_AUTO_ZIP_RECORDS zip = {.max_bytes = shf_max_decoded_size(job),
                                .wants = shf_torch_wants_all};
    SHF_TRY(shf_torch_sniff(field->data, field->size, err));
    SHF_TRY(shf_zip_records_parse(&zip, field->data, field->size, err));
    return shf_torch_load(out, &zip, err);
}

const shf_codec shf_torch_codec = {
    .size = sizeof(shf_codec),
    .extensions = (const char *const[]){"pt", "pth", NULL},
    .decode = decode_torch,
};
