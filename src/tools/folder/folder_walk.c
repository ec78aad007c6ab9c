/* Walks a tree of folders, and warns of the files that it leaves out. */
#include "tar/member_name.h"
#include "tar/select.h"
#include "tools/folder/folder.h"

#include <dirent.h>
#include <inttypes.h>
#include <sys/stat.h>

/* Why a file is warned of. All but DOTTED files are left out. */
enum { HIDDEN, NO_EXTENSION, NO_CLASS, SPECIAL, BESIDE_LINES, DOTTED, NOTICE_KINDS };

typedef struct walker {
    shf_folder *folder;
    shf_selector selector;
    shf_selector folder_selector; /* without `include`, which says nothing of a folder's own name */
    shf_select_scratch scratch;
    shf_buf path;
    size_t root_length; /* how much of `path` is the root */
    struct {
        uint64_t count;
        shf_buf example; /* the first by name, whatever the order of the listing */
    } notices[NOTICE_KINDS];
} walker;

/* The folders above this one, so that a link back to one of them is noticed. */
typedef struct ancestor {
    const struct ancestor *parent;
    struct stat info;
} ancestor;

static shf_status add_notice(walker *self, int kind) {
    const char *name = self->path.data + self->root_length;
    if (!self->notices[kind].count++ ||
        strcmp(name, shf_buf_text(&self->notices[kind].example)) < 0)
        shf_buf_set(&self->notices[kind].example, name);
    return SHF_OK;
}

static shf_status visit_file(walker *self, shf_error *err) {
    const char *name = self->path.data + self->root_length;
    size_t length = self->path.size - self->root_length, key_length;
    shf_status status = shf_selector_apply(&self->selector, &self->scratch, &name, &length, err);
    if (status)
        return status == SHF_SKIP ? SHF_OK : status;
    if (shf_name_split(&key_length, name, length) != SHF_NAME_FIELD || name[length - 1] == '.')
        return add_notice(self, NO_EXTENSION);
    if (self->folder->has_classes && !strchr(name, '/'))
        return add_notice(self, NO_CLASS);
    bool is_lines = shf_jsonl_suffix(name, length);
    if (!is_lines && shf_jsonl_suffix(name, (size_t)(strrchr(name, '.') - name)))
        return add_notice(self, BESIDE_LINES);
    shf_table_kind kind;
    shf_table_suffix(&kind, name, length);
    if (strchr(name + key_length + 1, '.') && !is_lines && !shf_folder_splits(self->folder, kind))
        add_notice(self, DOTTED);
    return shf_folder_add_file(self->folder, self->path.data, name, err);
}

/* Returns SHF_SKIP if the options exclude an unreadable entry, which may be a file or a folder. */
static shf_status select_unreadable(walker *self, bool is_folder, shf_error *err) {
    SHF_AUTO_BUF text = {0};
    shf_buf_printf(&text, "%s/", self->path.data + self->root_length);
    SHF_TRY(shf_buf_check(&text, err));
    bool like_file = !is_folder && strchr(strrchr(self->path.data, '/'), '.');
    /* Try the name with its slash, and then without. */
    for (size_t cut = 0; cut < 2 && text.size > 1; cut++) {
        shf_buf_cut(&text, text.size - cut);
        const char *name = text.data;
        size_t length = text.size;
        SHF_TRY(shf_selector_apply(cut && like_file ? &self->selector : &self->folder_selector,
                                   &self->scratch, &name, &length, err));
    }
    return SHF_OK;
}

static shf_status skip_unreadable(walker *self, int code, bool is_folder, shf_error *err) {
    shf_status status = select_unreadable(self, is_folder, err);
    if (status)
        return status == SHF_SKIP ? SHF_OK : status;
    shf_error_os(err, code, code == ENOENT ? "cannot follow this link" : "cannot read");
    shf_error_append(err, "; mend it, `exclude` it, or set `on-error`");
    shf_error_locate(err, self->path.data, -1, NULL);
    return shf_apply_error_policy(self->folder->context, SHF_LOSS_SAMPLE, err);
}

static shf_status walk_folder(walker *self, const ancestor *parent, shf_error *err);

/* A class is normally found through its files, so only a top folder without any is listed here. */
static shf_status visit_folder(walker *self, const ancestor *here, shf_error *err) {
    shf_folder *folder = self->folder;
    size_t before = folder->file_count;
    SHF_TRY(walk_folder(self, here, err));
    const char *name = self->path.data + self->root_length;
    size_t length = strcspn(name, "/");
    bool is_top = length && (!name[length] || !name[length + 1]);
    if (!is_top || folder->file_count > before || !folder->has_classes ||
        folder->context->config->classes[0])
        return SHF_OK;
    return shf_strings_add(&folder->classes, name, length, err);
}

static shf_status visit_entry(walker *self, const struct dirent *entry, const ancestor *parent,
                              shf_error *err) {
    ancestor here = {parent, {.st_mode = S_IFREG}};
    if (entry->d_name[0] == '.' || strcmp(entry->d_name, "__MACOSX") == 0 ||
        strcmp(entry->d_name, "Thumbs.db") == 0 || strcmp(entry->d_name, "desktop.ini") == 0)
        return add_notice(self, HIDDEN);
    if (entry->d_type != DT_REG && stat(self->path.data, &here.info) != 0)
        return skip_unreadable(self, errno, entry->d_type == DT_DIR, err);
    if (S_ISREG(here.info.st_mode))
        return visit_file(self, err);
    while (parent &&
           (parent->info.st_dev != here.info.st_dev || parent->info.st_ino != here.info.st_ino))
        parent = parent->parent;
    return S_ISDIR(here.info.st_mode) && !parent ? visit_folder(self, &here, err)
                                                 : add_notice(self, SPECIAL);
}

static void close_directory(DIR **directory) {
    if (*directory)
        closedir(*directory);
}

static shf_status walk_folder(walker *self, const ancestor *parent, shf_error *err) {
    SHF_CLEANUP(close_directory) DIR *directory = opendir(self->path.data);
    if (!directory)
        return skip_unreadable(self, errno, true, err);
    for (size_t size = self->path.size;; shf_buf_cut(&self->path, size)) {
        SHF_TRY(shf_context_check(self->folder->context, err));
        errno = 0;
        const struct dirent *entry = readdir(directory);
        if (!entry)
            return errno ? skip_unreadable(self, errno, true, err) : SHF_OK;
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        shf_buf_add_path(&self->path, entry->d_name);
        SHF_TRY(shf_buf_check(&self->path, err));
        SHF_TRY(visit_entry(self, entry, parent, err));
    }
}

static void warn_of_notices(const walker *self) {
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
    for (int i = 0; i < NOTICE_KINDS; i++) {
        if (!self->notices[i].count || (i == DOTTED && context->config->dots != SHF_DOTS_AUTO))
            continue;
        const char *text = texts[i];
        if (i == DOTTED && self->folder->has_classes)
            text = "have several dots, and all but the last become _ in their keys; see `dots`";
        shf_quote name;
        shf_quoted(&name, shf_buf_text(&self->notices[i].example));
        shf_warn(context, SHF_ERR_FORMAT, "%" PRIu64 " of the files, such as '%s', %s",
                 self->notices[i].count, name.text, text);
    }
}

static void clear_walker(walker *self) {
    for (int i = 0; i < NOTICE_KINDS; i++)
        shf_buf_free(&self->notices[i].example);
    shf_buf_free(&self->path);
    shf_select_scratch_free(&self->scratch);
    shf_selector_destroy(&self->selector);
    shf_selector_destroy(&self->folder_selector);
}

shf_status shf_folder_walk(shf_folder *folder, const char *root, size_t unnamed, shf_error *err) {
    SHF_CLEANUP(clear_walker) walker self = {.folder = folder};
    ancestor top = {0};
    shf_config config = *folder->context->config;
    const shf_strings none = {0};
    config.include = &none;
    shf_buf_set(&self.path, root);
    shf_buf_add_path(&self.path, "");
    self.root_length = unnamed < self.path.size ? unnamed : self.path.size;
    stat(root, &top.info);
    SHF_TRY(shf_selector_init(&self.selector, folder->context->config, err));
    SHF_TRY(shf_selector_init(&self.folder_selector, &config, err));
    SHF_TRY(shf_buf_check(&self.path, err));
    SHF_TRY(visit_folder(&self, &top, err));
    warn_of_notices(&self);
    return SHF_OK;
}
