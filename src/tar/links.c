/* Keeps a table of a shard's earlier files, filled by a second reader that trails the first. */
#include "tar/links.h"

#include "util/error.h"
#include "util/random.h"
#include "util/util.h"

#include <stdlib.h>

#define MAX_TABLE (512 * SHF_MIB)
#define MAX_KEPT (8 * SHF_MIB)
#define NOT_KEPT SIZE_MAX

typedef struct file {
    uint64_t offset, size;
    size_t kept_at; /* in shf_links.kept */
} file;

typedef struct slot {
    size_t name_at; /* in shf_links.names, plus one; 0 in a free slot */
    size_t file;    /* plus one; 0 if the name is not a file's */
} slot;

struct shf_links {
    shf_io *io;
    const char *url;
    shf_archive *scanner, *fetcher;
    bool pending;        /* the scanner stands on a member that is not in the table yet */
    uint64_t fetched_to; /* the fetcher can reach members from here on without seeking */
    slot *slots;
    size_t slot_count, used;
    file *files, *found;
    size_t file_count, file_capacity;
    shf_buf names, path;
    shf_buf kept; /* targets, which in a compressed shard are costly to reach twice */
};

shf_links *shf_links_new(shf_io *io, const char *url) {
    shf_links *links = calloc(1, sizeof *links);
    if (links) {
        links->io = io;
        links->url = url;
    }
    return links;
}

void shf_links_free(shf_links *links) {
    if (!links)
        return;
    shf_archive_close(links->scanner);
    shf_archive_close(links->fetcher);
    free(links->slots);
    free(links->files);
    shf_buf_free(&links->names);
    shf_buf_free(&links->path);
    shf_buf_free(&links->kept);
    free(links);
}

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

static slot *find_slot(const shf_links *links, const char *name) {
    size_t mask = links->slot_count - 1, at = shf_hash(name, strlen(name)) & mask;
    while (links->slots[at].name_at &&
           strcmp(links->names.data + links->slots[at].name_at - 1, name) != 0)
        at = (at + 1) & mask;
    return &links->slots[at];
}

/* The number, plus one, of the file that a link stands for; 0 if there is none. */
static size_t resolve(shf_links *links, const shf_member *link) {
    shf_buf_cut(&links->path, 0);
    if (link->kind == SHF_MEMBER_SYMLINK) {
        if (link->target[0] == '/')
            return 0;
        follow(&links->path, link->name);
        follow(&links->path, "..");
    }
    follow(&links->path, link->target);
    return links->slot_count ? find_slot(links, shf_buf_text(&links->path))->file : 0;
}

static shf_status make_room(shf_links *links, shf_error *err) {
    if (links->names.size + links->slot_count * (sizeof(slot) + sizeof(file)) > MAX_TABLE)
        return shf_fail(err, SHF_ERR_LIMIT,
                        "the shard has too many members to look up links in; pack it again with "
                        "tar --dereference --hard-dereference");
    if (!shf_array_reserve(&links->files, &links->file_capacity, links->file_count + 1,
                           sizeof(file)))
        return shf_error_nomem(err);
    if (2 * links->used < links->slot_count)
        return SHF_OK;
    slot *old = links->slots;
    size_t old_count = links->slot_count, count = shf_max(2 * old_count, 256);
    slot *slots = calloc(count, sizeof *slots);
    if (!slots)
        return shf_error_nomem(err);
    links->slots = slots;
    links->slot_count = count;
    for (size_t i = 0; i < old_count; i++)
        if (old[i].name_at)
            *find_slot(links, links->names.data + old[i].name_at - 1) = old[i];
    free(old);
    return SHF_OK;
}

/* A later member of the same name replaces an earlier one, as it would on extraction. */
static shf_status record(shf_links *links, const shf_member *member, shf_error *err) {
    if (member->kind == SHF_MEMBER_BOUNDARY || member->kind == SHF_MEMBER_OTHER)
        return SHF_OK;
    shf_status status = make_room(links, err);
    if (status)
        return status;
    if (member->kind == SHF_MEMBER_FILE)
        links->files[links->file_count++] = (file){member->offset, member->size, NOT_KEPT};
    size_t number = member->kind == SHF_MEMBER_FILE ? links->file_count : resolve(links, member);
    shf_buf_cut(&links->path, 0);
    follow(&links->path, member->name);
    slot *place = find_slot(links, shf_buf_text(&links->path));
    if (!place->name_at) {
        size_t name_at = links->names.size + 1;
        shf_buf_add(&links->names, shf_buf_text(&links->path), links->path.size + 1);
        if (links->names.failed)
            return shf_error_nomem(err);
        place->name_at = name_at;
        links->used++;
    }
    place->file = number;
    return shf_buf_check(&links->path, err);
}

static shf_status changed(shf_error *err) {
    return shf_fail(err, SHF_ERR_IO, "the shard changed while it was being read; read it again");
}

static shf_status scan_to(shf_links *links, uint64_t offset, shf_error *err) {
    shf_status status =
        links->scanner ? SHF_OK : shf_archive_open(&links->scanner, links->io, links->url, err);
    shf_archive *scanner = links->scanner;
    while (!status && !(links->pending && scanner->member.offset >= offset)) {
        if (links->pending)
            status = record(links, &scanner->member, err);
        if (!status)
            status = scanner->ops->next(scanner, err);
        links->pending = !status;
    }
    if (status) {
        shf_archive_close(scanner);
        links->scanner = NULL;
        links->pending = false;
    }
    return status == SHF_END ? changed(err) : status;
}

shf_status shf_links_find(shf_links *links, const shf_member *link, uint64_t *size,
                          shf_error *err) {
    shf_status status = scan_to(links, link->offset, err);
    if (status)
        return status;
    size_t number = resolve(links, link);
    shf_quote target;
    if (links->path.failed)
        return shf_error_nomem(err);
    if (!number)
        return shf_fail(err, SHF_ERR_UNSUPPORTED,
                        "this is a link to '%s', which is not an earlier file in the shard; pack "
                        "it again with tar --dereference --hard-dereference",
                        shf_quoted(&target, link->target));
    links->found = &links->files[number - 1];
    *size = links->found->size;
    return SHF_OK;
}

static shf_status fetch(shf_links *links, const file *wanted, void *out, shf_error *err) {
    shf_status status = SHF_OK;
    if (!links->fetcher || (!links->fetcher->seekable && wanted->offset < links->fetched_to)) {
        shf_archive_close(links->fetcher);
        status = shf_archive_open(&links->fetcher, links->io, links->url, err);
    }
    shf_archive *fetcher = links->fetcher;
    if (!status)
        status = fetcher->ops->jump(fetcher, wanted->offset, err);
    if (!status)
        status = fetcher->ops->next(fetcher, err);
    if (status == SHF_END || (!status && (fetcher->member.kind != SHF_MEMBER_FILE ||
                                          fetcher->member.size != wanted->size)))
        status = changed(err);
    if (!status)
        status = fetcher->ops->read(fetcher, out, err);
    links->fetched_to = wanted->offset + 1;
    if (status) {
        shf_archive_close(fetcher);
        links->fetcher = NULL;
    }
    return status;
}

shf_status shf_links_read(shf_links *links, void *out, shf_error *err) {
    file *wanted = links->found;
    if (wanted->kept_at != NOT_KEPT) {
        memcpy(out, shf_buf_text(&links->kept) + wanted->kept_at, wanted->size);
        return SHF_OK;
    }
    shf_status status = fetch(links, wanted, out, err);
    if (!status && !links->fetcher->seekable && links->kept.size + wanted->size <= MAX_KEPT) {
        size_t at = links->kept.size;
        shf_buf_add(&links->kept, out, wanted->size);
        wanted->kept_at = links->kept.failed ? NOT_KEPT : at;
    }
    return status;
}
