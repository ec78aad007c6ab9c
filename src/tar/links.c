/* Resolves a shard's links in a scan of its headers, and reads their targets. */
#include "tar/links.h"

#include "io/mirrors.h"
#include "tar/formats/header.h"
#include "util/error.h"
#include "util/util.h"

#include <stdlib.h>

#define MAX_SCAN_MEMORY (512 * SHF_MIB)
#define MAX_KEPT (8 * SHF_MIB)
#define NO_TARGET UINT64_MAX

/* What a path stands for, as far as the scan has come. */
typedef struct named_file {
    size_t name_at; /* in the scanner's `names` */
    uint64_t offset, size;
} named_file;

typedef struct scanner {
    named_file *files;
    size_t capacity;
    shf_hash_table by_name;
    shf_buf names;
    shf_buf path; /* that is being looked up */
} scanner;

/* Follows `steps` from the folder in `path`. A ".." above the top stays, and so matches nothing but
 * a member that was itself packed from there. */
static void follow(shf_buf *path, const char *steps) {
    while (*steps) {
        size_t length = strcspn(steps, "/");
        const char *slash = strrchr(shf_buf_text(path), '/');
        if (length == 2 && shf_starts_with(steps, "..") && slash && strcmp(slash, "/..") != 0) {
            shf_buf_cut(path, (size_t)(slash - path->data));
        } else if (length && !(length == 1 && *steps == '.')) {
            shf_buf_add_char(path, '/');
            shf_buf_add(path, steps, length);
        }
        steps += length + (steps[length] == '/');
    }
}

static bool has_path(size_t index, const void *user) {
    const scanner *self = user;
    return strcmp(self->names.data + self->files[index].name_at, shf_buf_text(&self->path)) == 0;
}

static named_file *find_path(const scanner *self) {
    uint64_t hash = shf_hash(self->path.data, self->path.size);
    const size_t *index = shf_hash_table_find(&self->by_name, hash, has_path, self);
    return index ? &self->files[*index] : NULL;
}

static named_file *add_path(scanner *self) {
    size_t index = self->by_name.count, name_at = self->names.size;
    shf_buf_add(&self->names, shf_buf_text(&self->path), self->path.size + 1);
    if (self->names.failed ||
        !shf_array_reserve(&self->files, &self->capacity, index + 1, sizeof(named_file)) ||
        !shf_hash_table_add(&self->by_name, shf_hash(self->path.data, self->path.size), index))
        return NULL;
    self->files[index].name_at = name_at;
    return &self->files[index];
}

static shf_link resolve(scanner *self, const shf_member *link) {
    bool is_symlink = link->kind == SHF_MEMBER_SYMLINK;
    shf_buf_cut(&self->path, 0);
    if (is_symlink) {
        follow(&self->path, link->name);
        follow(&self->path, "..");
    }
    follow(&self->path, link->target);
    const named_file *file = is_symlink && link->target[0] == '/' ? NULL : find_path(self);
    return (shf_link){link->offset, file ? file->offset : NO_TARGET, file ? file->size : 0};
}

/* A later member of the same name replaces an earlier one, as it would on extraction. */
static shf_status record(scanner *self, shf_link_table *table, const shf_member *member,
                         shf_error *err) {
    if (self->names.size + (self->by_name.count + table->count) * 96 > MAX_SCAN_MEMORY)
        return shf_fail(err, SHF_ERR_LIMIT,
                        "the shard has too many members to look up links in; pack it again with "
                        "tar --dereference --hard-dereference");
    shf_link found = {member->offset, member->offset, member->size};
    if (member->kind != SHF_MEMBER_FILE) {
        if (!shf_array_reserve(&table->links, &table->capacity, table->count + 1, sizeof found))
            return shf_error_nomem(err);
        found = resolve(self, member);
        table->links[table->count++] = found;
    }
    shf_buf_cut(&self->path, 0);
    follow(&self->path, member->name);
    named_file *file = find_path(self);
    if (!file)
        file = add_path(self);
    if (!file || self->path.failed)
        return shf_error_nomem(err);
    file->offset = found.target_offset;
    file->size = found.size;
    return SHF_OK;
}

/* Damage ends the scan, and the links before it can still be used. */
static shf_status scan(shf_link_table *table, shf_io *io, const char *url, shf_error *err) {
    scanner self = {0};
    shf_archive *archive;
    table->count = 0;
    shf_status status = shf_archive_open(&archive, io, url, err);
    if (!status && shf_identity_differs(table->identity, archive->identity))
        status = shf_error_object_changed(err);
    while (!status && !(status = archive->ops->next(archive, err))) {
        const shf_member *member = &archive->member;
        if (member->kind != SHF_MEMBER_BOUNDARY && member->kind != SHF_MEMBER_OTHER)
            status = record(&self, table, member, err);
    }
    table->scanned_to = archive ? archive->member.offset : 0;
    shf_archive_close(archive);
    free(self.files);
    shf_hash_table_free(&self.by_name);
    shf_buf_free(&self.names);
    shf_buf_free(&self.path);
    if (status == SHF_END)
        return SHF_OK;
    if (!shf_is_damage(status) && status != SHF_ERR_LIMIT && status != SHF_ERR_UNSUPPORTED)
        return status;
    if (!(table->error = malloc(sizeof *err)))
        return shf_error_nomem(err);
    *table->error = *err;
    return SHF_OK;
}

static int by_offset(const void *offset, const void *link) {
    return shf_compare(*(const uint64_t *)offset, ((const shf_link *)link)->offset);
}

shf_status shf_link_table_find(shf_link *out, shf_link_table *table, const shf_archive *archive,
                               shf_io *io, const char *url, shf_error *err) {
    const shf_member *member = &archive->member;
    shf_status status = SHF_OK;
    shf_quote target;
    if (!archive->rereadable)
        return shf_fail(err, SHF_ERR_UNSUPPORTED,
                        "this is a link to '%s', and a pipe cannot be read again to find it; read "
                        "the shard as a file, or pack it with tar --dereference --hard-dereference",
                        shf_quoted(&target, member->target));
    pthread_mutex_lock(&table->lock);
    if (!table->url) {
        table->identity = archive->identity;
        status = scan(table, io, url, err);
        table->url = status ? NULL : url;
    }
    pthread_mutex_unlock(&table->lock);
    if (status)
        return status;
    if (table->error && member->offset >= table->scanned_to)
        return shf_error_copy(err, table->error);
    const shf_link *link =
        table->count ? bsearch(&member->offset, table->links, table->count, sizeof *link, by_offset)
                     : NULL;
    if (!link)
        return shf_error_object_changed(err);
    if (link->target_offset == NO_TARGET)
        return shf_fail(err, SHF_ERR_UNSUPPORTED,
                        "this is a link to '%s', which is not an earlier file in the shard; pack "
                        "it again with tar --dereference --hard-dereference",
                        shf_quoted(&target, member->target));
    *out = *link;
    return SHF_OK;
}

void shf_link_table_free(shf_link_table *table) {
    free(table->links);
    free(table->error);
}

/* Opens a plain tar at the target, with no more read ahead than its headers and its data. */
static shf_status open_span(shf_archive **out, shf_io *io, const char *url, shf_link link,
                            shf_error *err) {
    size_t size = (size_t)4 * SHF_BLOCK + link.size;
    shf_stream *stream;
    shf_input input;
    SHF_TRY(shf_open_span(&stream, io, url, link.target_offset, link.target_offset + size, err));
    shf_identity identity = stream->identity;
    shf_input_init(&input, stream);
    if (stream->seekable)
        shf_input_seek_span(&input, link.target_offset, size, false);
    SHF_TRY(shf_tar_open(out, &input, err));
    (*out)->identity = identity;
    return SHF_OK;
}

static shf_status read_target(void *out, shf_link_reader *reader, const shf_link_table *table,
                              shf_link link, shf_io *io, const char *url, shf_error *err) {
    if (!reader->archive || reader->by_span ||
        (!reader->archive->seekable && link.target_offset < reader->next_offset)) {
        shf_archive_close(reader->archive);
        reader->archive = NULL;
        SHF_TRY(reader->by_span ? open_span(&reader->archive, io, url, link, err)
                                : shf_archive_open(&reader->archive, io, url, err));
    }
    shf_archive *archive = reader->archive;
    reader->next_offset = link.target_offset + 1;
    if (url == table->url && shf_identity_differs(table->identity, archive->identity))
        return shf_error_object_changed(err);
    shf_status status = archive->ops->jump(archive, link.target_offset, err);
    if (!status)
        status = archive->ops->next(archive, err);
    if (shf_failed(status))
        return status;
    if (status || archive->member.kind != SHF_MEMBER_FILE || archive->member.size != link.size)
        return shf_error_object_changed(err);
    return archive->ops->read(archive, out, err);
}

shf_status shf_link_read(void *out, shf_link_reader *reader, const shf_link_table *table,
                         shf_link link, shf_io *io, const char *url, shf_error *err) {
    const size_t *kept_at = shf_hash_table_find(&reader->kept_at, link.target_offset, NULL, NULL);
    if (kept_at) {
        memcpy(out, shf_buf_text(&reader->kept) + *kept_at, link.size);
        return SHF_OK;
    }
    shf_status status = read_target(out, reader, table, link, io, url, err);
    if (status) {
        shf_link_reader_close(reader);
    } else if (!reader->archive->seekable && reader->kept.size + link.size <= MAX_KEPT) {
        size_t at = reader->kept.size;
        shf_buf_add(&reader->kept, out, link.size);
        if (!reader->kept.failed)
            shf_hash_table_add(&reader->kept_at, link.target_offset, at);
    }
    return status;
}

void shf_link_reader_close(shf_link_reader *reader) {
    shf_archive_close(reader->archive);
    reader->archive = NULL;
    shf_buf_free(&reader->kept);
    shf_hash_table_free(&reader->kept_at);
}
