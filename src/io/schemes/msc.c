/* Resolves msc://profile/path by the configuration of NVIDIA's multi-storage-client. */
#include "io/cloud/cloud.h"
#include "io/local.h"
#include "io/url.h"
#include "util/text/yaml.h"
#include "util/util.h"

#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#define MAX_CONFIG (16 * SHF_MIB)

typedef struct reader {
    shf_yaml *yaml;
    shf_io *io;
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
    const char *folder = getenv(name);
    return folder && try_stem(path, folder, strlen(folder), stem);
}

static bool find_config(shf_buf *path) {
    const char *named = getenv("MSC_CONFIG");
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
        const char *value = length ? getenv(name) : NULL;
        if (length && !value)
            self->status = shf_yaml_fail(self->yaml, node, self->err,
                                         "`%s` names a variable that is not set; export it", key);
        shf_buf_add(out, value ? value : text, value ? strlen(value) : 1);
        text += shf_max(length, 1);
    }
    if (!self->status)
        self->status = shf_buf_check(out, self->err);
}

static void resolve_on_hub(reader *self, shf_location *location, yaml_node_t *options,
                           const char *path) {
    SHF_AUTO_BUF type = {0}, repository = {0}, revision = {0};
    add_option(self, &type, options, "repo_type");
    if (type.size && strcmp(type.data, "model") != 0)
        shf_buf_printf(&repository, "%ss/", type.data);
    add_option(self, &repository, options, "repository_id");
    add_option(self, &revision, options, "repo_revision");
    if (!self->status)
        self->status = shf_hub_locate(location, shf_buf_text(&repository),
                                      revision.size ? revision.data : "main", path, self->err);
}

static void resolve_in_bucket(reader *self, shf_location *location, yaml_node_t *options,
                              const char *path) {
    SHF_AUTO_BUF skip = {0}, version = {0}, url = {0};
    add_option(self, &location->endpoint, options, "endpoint_url");
    add_option(self, &location->region, options, "region_name");
    add_option(self, &location->profile, options, "profile_name");
    add_option(self, &skip, options, "skip_signature");
    add_option(self, &version, options, "signature_version");
    location->anonymous |= strcasecmp(shf_buf_text(&skip), "true") == 0 ||
                           strcmp(shf_buf_text(&version), "UNSIGNED") == 0;
    shf_buf_printf(&url, "bucket://%s", path);
    if (!self->status)
        self->status = shf_buf_check(&url, self->err);
    if (!self->status)
        self->status = location->scheme->resolve(location, self->io, url.data, self->err);
}

static void read_credentials(reader *self, shf_location *location, yaml_node_t *provider) {
    yaml_node_t *options = shf_yaml_get(self->yaml, provider, "options");
    SHF_AUTO_BUF type = {0};
    add_option(self, &type, provider, "type");
    if (strcmp(shf_buf_text(&type), "S3Credentials") == 0) {
        add_option(self, &location->credentials.id, options, "access_key");
        add_option(self, &location->credentials.secret, options, "secret_key");
        add_option(self, &location->credentials.token, options, "session_token");
    } else if (strcmp(shf_buf_text(&type), "HuggingFaceCredentials") == 0) {
        add_option(self, &location->credentials.token, options, "access_token");
    } else if (provider && !self->status) {
        self->status = shf_yaml_fail(self->yaml, provider, self->err,
                                     "this type of credentials is not supported; use S3Credentials "
                                     "or HuggingFaceCredentials");
    }
}

static void resolve_profile(reader *self, shf_location *location, yaml_node_t *profile,
                            const char *path) {
    yaml_node_t *provider = shf_yaml_get(self->yaml, profile, "storage_provider");
    yaml_node_t *options = shf_yaml_get(self->yaml, provider, "options");
    SHF_AUTO_BUF type = {0}, full = {0};
    add_option(self, &type, provider, "type");
    add_option(self, &full, options, "base_path");
    shf_buf_add_path(&full, path + strspn(path, "/"));
    read_credentials(self, location, shf_yaml_get(self->yaml, profile, "credentials_provider"));
    const char *name = shf_buf_text(&type), *inside = shf_buf_text(&full);
    inside += strspn(inside, "/");
    if (full.failed) {
        self->status = shf_error_nomem(self->err);
    } else if (strcmp(name, "file") == 0) {
        location->scheme = &shf_path_scheme;
        shf_buf_cut(&location->key, 0);
        shf_url_from_path(&location->key, shf_buf_text(&full));
    } else if (strcmp(name, "s3") == 0 || strcmp(name, "gcs") == 0) {
        location->scheme = strcmp(name, "s3") == 0 ? &shf_s3_scheme : &shf_gcs_scheme;
        resolve_in_bucket(self, location, options, inside);
    } else if (strcmp(name, "huggingface") == 0) {
        resolve_on_hub(self, location, options, inside);
    } else if (!self->status) {
        self->status = shf_yaml_fail(self->yaml, provider ? provider : profile, self->err,
                                     "this profile's storage_provider is not supported; its type "
                                     "must be file, s3, gcs or huggingface");
    }
}

static shf_status resolve(shf_location *location, shf_io *io, const char *url, shf_error *err) {
    const char *rest = url + strlen("msc://");
    SHF_AUTO_BUF path = {0}, text = {0}, name = {0};
    SHF_CLEANUP(shf_yaml_free) shf_yaml yaml = {0};
    shf_quote quote;
    shf_buf_add(&name, rest, strcspn(rest, "/"));
    if (!find_config(&path))
        return shf_fail(err, SHF_ERR_NOT_FOUND,
                        "there is no msc configuration; set MSC_CONFIG to its path");
    SHF_TRY(shf_read_local(&text, io, path.data, MAX_CONFIG, err));
    SHF_TRY(shf_yaml_load(&yaml, path.data, shf_buf_text(&text), text.size, err));
    yaml_node_t *profiles = shf_yaml_get(&yaml, shf_yaml_root(&yaml), "profiles");
    yaml_node_t *profile = shf_yaml_get(&yaml, profiles, shf_buf_text(&name));
    if (!profile)
        return shf_yaml_fail(&yaml, profiles, err,
                             "there is no msc profile '%s'; add it under `profiles`",
                             shf_quoted(&quote, shf_buf_text(&name)));
    reader self = {.yaml = &yaml, .io = io, .err = err};
    resolve_profile(&self, location, profile, rest + name.size);
    return self.status;
}

const shf_scheme_ops shf_msc_scheme = {.has_wildcards = true, .resolve = resolve};
