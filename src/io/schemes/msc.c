/* Resolves msc://profile/path by the configuration of NVIDIA's multi-storage-client. */
#include "io/cloud/cloud.h"
#include "io/local.h"
#include "io/url.h"
#include "util/text/shared_environment.h"
#include "util/text/yaml.h"
#include "util/util.h"

#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#define MAX_CONFIG (16 * SHF_MIB)

typedef struct reader {
    shf_yaml *yaml;
    shf_status status; /* the first failure; later look-ups then do nothing */
    shf_error *err;
} reader;

static bool try_stem(shf_buf *path, const char *folder, size_t length, const char *stem) {
    static const char *const suffixes[] = {"yaml", "json"};
    for (size_t i = 0; length && i < SHF_COUNT_OF(suffixes); i++) {
        shf_buf_cut(path, 0);
        shf_buf_printf(path, "%.*s/%s.%s", (int)length, folder, stem, suffixes[i]);
        if (access(shf_buf_text(path), F_OK) == 0)
            return true;
    }
    return false;
}

static bool try_variable(shf_buf *path, const char *name, const char *stem) {
    const char *folder = shf_getenv(name);
    return folder && try_stem(path, folder, strlen(folder), stem);
}

static bool find_config(shf_buf *path) {
    const char *named = shf_getenv("MSC_CONFIG");
    shf_buf_set(path, named ? named : "");
    if (access(shf_buf_text(path), F_OK) == 0 ||
        try_variable(path, "XDG_CONFIG_HOME", "msc/config") ||
        try_variable(path, "HOME", ".msc_config") ||
        try_variable(path, "HOME", ".config/msc/config"))
        return true;
    const char *folders = SHF_GETENV("XDG_CONFIG_DIRS");
    for (folders = folders ? folders : "/etc/xdg"; *folders;) {
        size_t length = strcspn(folders, ":");
        if (try_stem(path, folders, length, "msc/config"))
            return true;
        folders += length + strspn(folders + length, ":");
    }
    return try_stem(path, "/etc", strlen("/etc"), "msc_config");
}

/* Adds a value, with $NAME and ${NAME} replaced. It may be a secret, so errors do not quote it. */
static void add_option(reader *self, shf_buf *out, yaml_node_t *mapping, const char *key) {
    const yaml_node_t *node = shf_yaml_get(self->yaml, mapping, key);
    const char *text = "";
    if (node && !self->status)
        self->status = shf_yaml_text(&text, self->yaml, node, key, self->err);
    while (*text && !self->status) {
        char name[SHF_MAX_VARIABLE + 1];
        size_t length = shf_variable_at(name, text, true);
        const char *value = length ? shf_getenv(name) : NULL;
        if (length && !value)
            self->status = shf_yaml_fail(self->yaml, node, self->err,
                                         "`%s` names a variable that is not set; export it", key);
        shf_buf_add(out, value ? value : text, value ? strlen(value) : 1);
        text += shf_max(length, 1);
    }
    if (!self->status)
        self->status = shf_buf_check(out, self->err);
}

/* The values of a profile, as indexes into a list. An absent value is "". */
enum {
    TYPE,
    BASE_PATH,
    ENDPOINT,
    REGION,
    AWS_PROFILE,
    SKIP_SIGNATURE,
    SIGNATURE_VERSION,
    REPOSITORY_TYPE,
    REPOSITORY,
    REVISION,
    KEY_ID,
    SECRET,
    TOKEN
};

static void add_value(reader *self, shf_strings *out, yaml_node_t *mapping, const char *key) {
    SHF_AUTO_BUF value = {0};
    add_option(self, &value, mapping, key);
    if (!self->status)
        self->status = shf_strings_add_buf(out, &value, self->err);
}

static void add_credentials(reader *self, shf_strings *out, yaml_node_t *provider) {
    yaml_node_t *options = shf_yaml_get(self->yaml, provider, "options");
    SHF_AUTO_BUF type = {0};
    add_option(self, &type, provider, "type");
    bool is_for_hub = strcmp(shf_buf_text(&type), "HuggingFaceCredentials") == 0;
    if (provider && !self->status && !is_for_hub &&
        strcmp(shf_buf_text(&type), "S3Credentials") != 0)
        self->status = shf_yaml_fail(self->yaml, provider, self->err,
                                     "this type of credentials is not supported; use S3Credentials "
                                     "or HuggingFaceCredentials");
    add_value(self, out, options, "access_key");
    add_value(self, out, options, "secret_key");
    add_value(self, out, options, is_for_hub ? "access_token" : "session_token");
}

static bool is_supported(const char *type) {
    return strcmp(type, "file") == 0 || strcmp(type, "s3") == 0 || strcmp(type, "gcs") == 0 ||
           strcmp(type, "huggingface") == 0;
}

static shf_status collect(shf_strings *out, reader *self, yaml_node_t *profile) {
    static const char *const keys[] = {"base_path",    "endpoint_url",   "region_name",
                                       "profile_name", "skip_signature", "signature_version",
                                       "repo_type",    "repository_id",  "repo_revision"};
    yaml_node_t *provider = shf_yaml_get(self->yaml, profile, "storage_provider");
    yaml_node_t *metadata = shf_yaml_get(self->yaml, profile, "metadata_provider");
    if (metadata)
        return shf_yaml_fail(self->yaml, metadata, self->err,
                             "a metadata_provider, which maps names to other paths, is not "
                             "supported; use a profile without one");
    add_value(self, out, provider, "type");
    for (size_t i = 0; i < SHF_COUNT_OF(keys); i++)
        add_value(self, out, shf_yaml_get(self->yaml, provider, "options"), keys[i]);
    add_credentials(self, out, shf_yaml_get(self->yaml, profile, "credentials_provider"));
    if (self->status || is_supported(out->items[TYPE]))
        return self->status;
    return shf_yaml_fail(self->yaml, provider ? provider : profile, self->err,
                         "this profile's storage_provider is not supported; its type must be file, "
                         "s3, gcs or huggingface");
}

/* A context reads each profile once. */
static shf_status load_profile(shf_strings *out, shf_io *io, const char *name, shf_error *err) {
    SHF_AUTO_BUF path = {0}, text = {0};
    SHF_CLEANUP(shf_yaml_free) shf_yaml yaml = {0};
    shf_quote quote;
    SHF_TRY(shf_setting_load(out, io, "msc profile", name, err));
    if (out->count)
        return SHF_OK;
    bool has_config = find_config(&path);
    SHF_TRY(shf_buf_check(&path, err));
    if (!has_config)
        return shf_fail(err, SHF_ERR_NOT_FOUND,
                        "there is no msc configuration; set MSC_CONFIG to its path");
    SHF_TRY(shf_read_local(&text, io, path.data, MAX_CONFIG, err));
    SHF_TRY(shf_yaml_load(&yaml, path.data, shf_buf_text(&text), text.size, err));
    yaml_node_t *profiles = shf_yaml_get(&yaml, shf_yaml_root(&yaml), "profiles");
    yaml_node_t *profile = shf_yaml_get(&yaml, profiles, name);
    if (!profile)
        return shf_yaml_fail(&yaml, profiles, err,
                             "there is no msc profile '%s'; add it under `profiles`",
                             shf_quoted(&quote, name));
    SHF_TRY(collect(out, &(reader){.yaml = &yaml, .err = err}, profile));
    return shf_setting_store(io, "msc profile", name, out, err);
}

static shf_status resolve_on_hub(shf_location *location, char *const *profile, const char *path,
                                 shf_error *err) {
    SHF_AUTO_BUF repository = {0};
    const char *type = profile[REPOSITORY_TYPE], *revision = profile[REVISION];
    if (*type && strcmp(type, "model") != 0)
        shf_buf_printf(&repository, "%ss/", type);
    shf_buf_add_text(&repository, profile[REPOSITORY]);
    SHF_TRY(shf_buf_check(&repository, err));
    return shf_hub_locate(location, shf_buf_text(&repository), *revision ? revision : "main", path,
                          err);
}

static shf_status resolve_in_bucket(shf_location *location, shf_io *io, char *const *profile,
                                    const char *path, shf_error *err) {
    SHF_AUTO_BUF url = {0};
    location->scheme = strcmp(profile[TYPE], "s3") == 0 ? &shf_s3_scheme : &shf_gcs_scheme;
    shf_buf_set(&location->endpoint, profile[ENDPOINT]);
    shf_buf_set(&location->region, profile[REGION]);
    shf_buf_set(&location->profile, profile[AWS_PROFILE]);
    location->anonymous |= strcasecmp(profile[SKIP_SIGNATURE], "true") == 0 ||
                           strcmp(profile[SIGNATURE_VERSION], "UNSIGNED") == 0;
    shf_buf_printf(&url, "bucket://%s", path);
    if (url.failed || location->profile.failed)
        return shf_error_nomem(err);
    return location->scheme->resolve(location, io, url.data, err);
}

static shf_status resolve(shf_location *location, shf_io *io, const char *url, shf_error *err) {
    const char *rest = url + strlen("msc://"), *path = strchrnul(rest, '/');
    SHF_AUTO_BUF name = {0}, full = {0};
    SHF_AUTO_STRINGS profile = {0};
    shf_credentials *keys = &location->credentials;
    shf_buf_add(&name, rest, (size_t)(path - rest));
    SHF_TRY(shf_buf_check(&name, err));
    SHF_TRY(load_profile(&profile, io, shf_buf_text(&name), err));
    shf_buf_set(&keys->id, profile.items[KEY_ID]);
    shf_buf_set(&keys->secret, profile.items[SECRET]);
    shf_buf_set(&keys->token, profile.items[TOKEN]);
    shf_buf_set(&full, profile.items[BASE_PATH]);
    shf_buf_add_path(&full, path + strspn(path, "/"));
    if (full.failed || keys->id.failed || keys->secret.failed || keys->token.failed)
        return shf_error_nomem(err);
    const char *inside = shf_buf_text(&full) + strspn(shf_buf_text(&full), "/");
    if (strcmp(profile.items[TYPE], "huggingface") == 0)
        return resolve_on_hub(location, profile.items, inside, err);
    if (strcmp(profile.items[TYPE], "file") != 0)
        return resolve_in_bucket(location, io, profile.items, inside, err);
    location->scheme = &shf_path_scheme;
    shf_buf_cut(&location->key, 0);
    shf_url_from_path(&location->key, shf_buf_text(&full));
    return SHF_OK;
}

const shf_scheme_ops shf_msc_scheme = {.has_wildcards = true, .resolve = resolve};
