/* Walks a tree of folders, and says what it leaves out. */
#include "tar/member_name.h"
#include "tar/select.h"
#include "tools/folder/folder.h"
#include "util/util.h"

#include <dirent.h>
#include <inttypes.h>
#include <sys/stat.h>

enum { HIDDEN, NO_EXTENSION, NO_CLASS, SPECIAL, BESIDE_LINES, DOTTED, ODDITIES };

typedef struct scanner {
    shf_folder *folder;
    shf_selector selector;
    shf_selector excluder; /* without `include`, which says nothing of a folder's own name */
    shf_select_scratch scratch;
    shf_buf path;
    size_t root; /* the length of its part of the path */
    struct {
        uint64_t count;
        shf_buf least; /* so that the message does not depend on the order of a listing */
    } odd[ODDITIES];
} scanner;

/* The folders above this one, so that a link back to one of them is noticed. */
typedef struct level {
    const struct level *up;
    struct stat info;
} level;

static shf_status note(scanner *self, int oddity) {
    const char *name = self->path.data + self->root;
    if (!self->odd[oddity].count++ || strcmp(name, shf_buf_text(&self->odd[oddity].least)) < 0)
        shf_buf_set(&self->odd[oddity].least, name);
    return SHF_OK;
}

static shf_status take_file(scanner *self, shf_error *err) {
    const char *name = self->path.data + self->root;
    size_t length = self->path.size - self->root, key_length;
    shf_status status = shf_selector_apply(&self->selector, &self->scratch, &name, &length, err);
    if (status)
        return status == SHF_SKIP ? SHF_OK : status;
    if (shf_name_split(&key_length, name, length) != SHF_NAME_FIELD || name[length - 1] == '.')
        return note(self, NO_EXTENSION);
    if (self->folder->has_classes && !strchr(name, '/'))
        return note(self, NO_CLASS);
    bool is_lines = shf_jsonl_suffix(name, length);
    if (!is_lines && shf_jsonl_suffix(name, (size_t)(strrchr(name, '.') - name)))
        return note(self, BESIDE_LINES);
    if (strchr(name + key_length + 1, '.') && !is_lines)
        note(self, DOTTED);
    return shf_folder_add_file(self->folder, self->path.data, name, err);
}

/* SHF_SKIP if the options leave out an entry that cannot be read, and so may be a file or a folder.
 */
static shf_status judge_unread(scanner *self, bool is_folder, shf_error *err) {
    shf_buf text = {0};
    shf_buf_printf(&text, "%s/", self->path.data + self->root);
    shf_status status = shf_buf_check(&text, err);
    bool like_file = !is_folder && strchr(strrchr(self->path.data, '/'), '.');
    for (size_t bare = 0; bare < 2 && !status && text.size > 1; bare++) {
        shf_buf_cut(&text, text.size - bare);
        const char *name = text.data;
        size_t length = text.size;
        status = shf_selector_apply(bare && like_file ? &self->selector : &self->excluder,
                                    &self->scratch, &name, &length, err);
    }
    shf_buf_free(&text);
    return status;
}

static shf_status pass_over(scanner *self, int code, bool is_folder, shf_error *err) {
    shf_status status = judge_unread(self, is_folder, err);
    if (status)
        return status == SHF_SKIP ? SHF_OK : status;
    shf_error_os(err, code, code == ENOENT ? "cannot follow this link" : "cannot read");
    shf_error_append(err, "; mend it, `exclude` it, or set `on-error`");
    shf_error_locate(err, self->path.data, -1, NULL);
    return shf_apply_error_policy(self->folder->context, SHF_LOSS_SAMPLE, err);
}

static shf_status scan(scanner *self, const level *up, shf_error *err);

/* The files name their own classes, so only a top folder that gives none has to be entered. */
static shf_status take_folder(scanner *self, const level *here, shf_error *err) {
    shf_folder *folder = self->folder;
    size_t before = folder->file_count;
    shf_status status = scan(self, here, err);
    if (status || here->up->up || folder->file_count > before || !folder->has_classes ||
        folder->context->config->classes[0])
        return status;
    return shf_strings_add(&folder->classes, self->path.data + self->root,
                           self->path.size - self->root, err);
}

static shf_status take_entry(scanner *self, const struct dirent *entry, const level *up,
                             shf_error *err) {
    level here = {up, {.st_mode = S_IFREG}};
    if (entry->d_name[0] == '.' || strcmp(entry->d_name, "__MACOSX") == 0 ||
        strcmp(entry->d_name, "Thumbs.db") == 0 || strcmp(entry->d_name, "desktop.ini") == 0)
        return note(self, HIDDEN);
    if (entry->d_type != DT_REG && stat(self->path.data, &here.info) != 0)
        return pass_over(self, errno, entry->d_type == DT_DIR, err);
    if (S_ISREG(here.info.st_mode))
        return take_file(self, err);
    while (up && (up->info.st_dev != here.info.st_dev || up->info.st_ino != here.info.st_ino))
        up = up->up;
    return S_ISDIR(here.info.st_mode) && !up ? take_folder(self, &here, err) : note(self, SPECIAL);
}

static shf_status scan(scanner *self, const level *up, shf_error *err) {
    DIR *directory = opendir(self->path.data);
    if (!directory)
        return pass_over(self, errno, true, err);
    shf_status status = SHF_OK;
    for (size_t size = self->path.size;
         !status && !(status = shf_context_check(self->folder->context, err));
         shf_buf_cut(&self->path, size)) {
        errno = 0;
        const struct dirent *entry = readdir(directory);
        if (!entry) {
            status = errno ? pass_over(self, errno, true, err) : SHF_OK;
            break;
        }
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        shf_buf_add_path(&self->path, entry->d_name);
        status = self->path.failed ? shf_error_nomem(err) : take_entry(self, entry, up, err);
    }
    closedir(directory);
    return status;
}

static void report(const scanner *self) {
    static const char *const texts[] = {
        "are hidden or are a file manager's litter, and are left out",
        "have no extension to name a field by, or a name like __meta__, and are left out; rename "
        "them",
        "are in no class's folder, and are left out",
        "are not regular files, or link back to a folder above, and are left out",
        "are named after JSON Lines, as a checksum is, and are left out; rename any that are data",
        "have several dots, so that a.b.jpg is the field b.jpg of the sample a; if the dots belong "
        "to the name, set `dots=key`, and if not, `dots=field`",
    };
    shf_context *context = self->folder->context;
    for (int i = 0; i < ODDITIES; i++) {
        bool renames = i == DOTTED && self->folder->has_classes;
        shf_quote name;
        if (self->odd[i].count && (i != DOTTED || context->config->dots == SHF_DOTS_AUTO))
            shf_warn(
                context, SHF_ERR_FORMAT, "%" PRIu64 " of the files, such as '%s', %s",
                self->odd[i].count, shf_quoted(&name, shf_buf_text(&self->odd[i].least)),
                renames
                    ? "have several dots, and all but the last become _ in their keys; see `dots`"
                    : texts[i]);
    }
}

shf_status shf_folder_walk(shf_folder *folder, const char *root, shf_error *err) {
    scanner self = {.folder = folder};
    level top = {0};
    shf_config config = *folder->context->config;
    const shf_strings none = {0};
    config.include = &none;
    shf_buf_set(&self.path, root);
    shf_buf_add_path(&self.path, "");
    self.root = self.path.size;
    stat(root, &top.info);
    shf_status status = shf_selector_init(&self.selector, folder->context->config, err);
    if (!status)
        status = shf_selector_init(&self.excluder, &config, err);
    if (!status && !(status = shf_buf_check(&self.path, err)) && !(status = scan(&self, &top, err)))
        report(&self);
    for (int i = 0; i < ODDITIES; i++)
        shf_buf_free(&self.odd[i].least);
    shf_buf_free(&self.path);
    shf_select_scratch_free(&self.scratch);
    shf_selector_destroy(&self.selector);
    shf_selector_destroy(&self.excluder);
    return status;
}
