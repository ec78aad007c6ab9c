/* Prints decoded values. */
#include "cli/cli.h"

#include <math.h>
#include <zlib.h>

const char *cli_type_name(const shf_value *value) {
    static const char *const kinds[] = {"none", "bool", "int",  "float", "text", "bytes",
                                        "long", "",     "list", "tuple", "dict", "npy"};
    return value->tensor ? shf_dtype_name(value->tensor->dtype) : kinds[value->kind];
}

void cli_put_shape(const shf_tensor *tensor) {
    putchar('[');
    for (size_t i = 0; i < tensor->ndim; i++)
        printf("%s%" PRId64, i ? ", " : "", tensor->shape[i]);
    putchar(']');
}

static shf_status put_checksum(const shf_tensor *tensor, shf_error *err) {
    size_t size = shf_tensor_element_count(tensor) * shf_dtype_size(tensor->dtype);
    void *copy = NULL;
    if (!shf_tensor_is_dense(tensor)) {
        if (!(copy = malloc(size)))
            return shf_error_set(err, SHF_ERR_NOMEM, "out of memory");
        shf_tensor_copy_to(copy, tensor);
    }
    printf(", \"crc32\": %lu", crc32_z(0, copy ? copy : tensor->data, size));
    free(copy);
    return SHF_OK;
}

shf_status cli_put_json_leaf(const char *path, const shf_value *leaf, shf_error *err) {
    shf_status status = SHF_OK;
    fputs("{\"name\": ", stdout);
    cli_put_json_string(path);
    printf(", \"type\": \"%s\"", cli_type_name(leaf));
    if (leaf->tensor) {
        fputs(", \"shape\": ", stdout);
        cli_put_shape(leaf->tensor);
        status = leaf->tensor->data ? put_checksum(leaf->tensor, err) : SHF_OK;
    } else if (leaf->data) {
        printf(", \"size\": %zu, \"crc32\": %lu", leaf->size,
               crc32_z(0, (const Bytef *)leaf->data, leaf->size));
    } else if (leaf->kind == SHF_VALUE_INTEGER) {
        printf(", \"value\": %" PRId64, leaf->integer);
    } else if (leaf->kind == SHF_VALUE_BOOL) {
        printf(", \"value\": %s", leaf->integer ? "true" : "false");
    } else if (leaf->kind == SHF_VALUE_REAL && isfinite(leaf->real)) {
        printf(", \"value\": %.17g", leaf->real);
    }
    putchar('}');
    return status;
}
