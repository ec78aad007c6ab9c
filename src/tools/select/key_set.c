/* Keeps keys in a temporary file, zero-terminated, and hashes them once their number is known. */
#include "tools/select/key_set.h"

#include "io/local.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#define MAX_KEYS ((uint64_t)3 << 30)

enum { CHUNK = 1 << 20, MAX_KEY = 64 << 10, EXAMPLES = 3, AT_ONCE = 32 };
enum { USED = 1, MARKED = 2 };

typedef struct fingerprint {
    uint64_t first;
    uint32_t second; /* its two low bits are for the flags */
} fingerprint;

typedef struct slot {
    uint32_t first[2];
    _Atomic uint32_t second;
} slot;

struct shf_key_set {
    int fd; /* -1 until the keys outgrow `pending` */
    uint64_t file_size;
    shf_buf pending;
    uint64_t added, digest;
    bool has_numbers;

    slot *slots;
    uint64_t slot_count, distinct, marked;
};

shf_status shf_key_set_new(shf_key_set **out, shf_error *err) {
    *out = calloc(1, sizeof **out);
    if (!*out)
        return shf_error_nomem(err);
    (*out)->fd = -1;
    return SHF_OK;
}

void shf_key_set_free(shf_key_set *set) {
    if (!set)
        return;
    if (set->fd >= 0)
        close(set->fd);
    shf_buf_free(&set->pending);
    free(set->slots);
    free(set);
}

shf_status shf_key_set_add(shf_key_set *set, const char *key, shf_error *err) {
    size_t size = strlen(key);
    if (size > MAX_KEY || set->added == MAX_KEYS)
        return shf_fail(err, SHF_ERR_LIMIT,
                        "a list may have 3 billion keys of up to 64 KiB; is this the right list?");
    shf_buf_add(&set->pending, key, size + 1);
    SHF_TRY(shf_buf_check(&set->pending, err));
    set->added++;
    set->digest = shf_random_at(set->digest, shf_hash(key, size));
    if (set->pending.size < CHUNK)
        return SHF_OK;
    if (set->fd < 0)
        SHF_TRY(shf_temporary_file(&set->fd, err));
    int code = shf_write_at(set->fd, set->pending.data, set->pending.size, set->file_size);
    if (code)
        return shf_error_os(err, code, "cannot write a temporary file in TMPDIR");
    set->file_size += set->pending.size;
    shf_buf_cut(&set->pending, 0);
    return SHF_OK;
}

shf_status shf_key_set_add_number(shf_key_set *set, const char *digits, shf_error *err) {
    set->has_numbers = true;
    return shf_key_set_add(set, digits, err);
}

uint64_t shf_key_set_digest(const shf_key_set *set) {
    return shf_random_at(set->digest, set->has_numbers);
}

/* The second hash is FNV-1a, which has nothing in common with the first. */
static fingerprint fingerprint_of(const char *key, size_t size) {
    uint64_t second = 0xCBF29CE484222325U;
    for (size_t i = 0; i < size; i++)
        second = (second ^ (uint8_t)key[i]) * 0x100000001B3U;
    return (fingerprint){shf_hash(key, size), (uint32_t)shf_mix64(second) | USED | MARKED};
}

/* The slot that has the fingerprint, or else the empty slot where it belongs. */
static slot *probe(const shf_key_set *self, fingerprint wanted) {
    slot *at = &self->slots[wanted.first % self->slot_count];
    while (at->second && ((at->second | MARKED) != wanted.second ||
                          memcmp(at->first, &wanted.first, sizeof wanted.first) != 0))
        at = at + 1 < self->slots + self->slot_count ? at + 1 : self->slots;
    return at;
}

/* Sets `chunk` to the next whole keys from `*position` on; to none after the last. */
static shf_status read_chunk(shf_buf *chunk, const shf_key_set *self, uint64_t *position,
                             shf_error *err) {
    shf_buf_cut(chunk, 0);
    if (*position == self->file_size)
        shf_buf_add(chunk, self->pending.data, self->pending.size);
    if (*position < self->file_size &&
        shf_buf_extend(chunk, shf_min(CHUNK, self->file_size - *position))) {
        int code = shf_read_at(self->fd, chunk->data, chunk->size, *position);
        if (code)
            return shf_error_os(err, code, "cannot read a temporary file");
        while (chunk->data[chunk->size - 1])
            chunk->size--;
    }
    *position += chunk->size;
    return shf_buf_check(chunk, err);
}

/* The table is far larger than the processor's cache, so several slots are fetched at once. */
static void insert_chunk(shf_key_set *self, const shf_buf *chunk) {
    fingerprint group[AT_ONCE];
    for (size_t at = 0; at < chunk->size;) {
        size_t count = 0;
        for (; count < AT_ONCE && at < chunk->size; count++) {
            size_t size = strlen(chunk->data + at);
            group[count] = fingerprint_of(chunk->data + at, size);
            __builtin_prefetch(&self->slots[group[count].first % self->slot_count]);
            at += size + 1;
        }
        for (size_t i = 0; i < count; i++) {
            slot *found = probe(self, group[i]);
            self->distinct += !found->second;
            memcpy(found->first, &group[i].first, sizeof group[i].first);
            atomic_store_explicit(&found->second, group[i].second - MARKED, memory_order_relaxed);
        }
    }
}

shf_status shf_key_set_prepare(shf_key_set *set, const shf_cancel *cancel, shf_error *err) {
    SHF_AUTO_BUF chunk = {0};
    uint64_t position = 0;
    free(set->slots);
    set->distinct = set->marked = 0;
    set->slot_count = set->added + set->added / 4 + 1;
    set->slots = calloc(set->slot_count, sizeof(slot));
    if (!set->slots)
        return shf_error_nomem(err);
    do {
        SHF_TRY(shf_cancel_check(cancel, err));
        SHF_TRY(read_chunk(&chunk, set, &position, err));
        insert_chunk(set, &chunk);
    } while (chunk.size);
    return SHF_OK;
}

uint32_t shf_key_set_find(const shf_key_set *set, const char *key, size_t size) {
    const slot *found = probe(set, fingerprint_of(key, size));
    if (found->second)
        return (uint32_t)(found - set->slots);
    size_t zeros = 0;
    while (set->has_numbers && zeros + 1 < size && key[zeros] == '0')
        zeros++;
    return zeros ? shf_key_set_find(set, key + zeros, size - zeros) : SHF_NO_SLOT;
}

void shf_key_set_mark(shf_key_set *set, uint32_t slot_number) {
    if (slot_number < set->slot_count && set->slots[slot_number].second)
        set->marked += !(atomic_fetch_or(&set->slots[slot_number].second, MARKED) & MARKED);
}

shf_status shf_key_set_report(uint64_t *unmatched, shf_key_set *set, shf_context *context,
                              shf_error *err) {
    SHF_AUTO_BUF chunk = {0}, examples = {0};
    uint64_t position = 0, shown = 0;
    shf_quote quote;
    *unmatched = set->distinct - set->marked;
    uint64_t wanted = shf_min(*unmatched, EXAMPLES);
    while (shown < wanted) {
        SHF_TRY(read_chunk(&chunk, set, &position, err));
        for (size_t at = 0; at < chunk.size && shown < wanted; at += strlen(chunk.data + at) + 1) {
            const char *key = chunk.data + at;
            uint32_t found = shf_key_set_find(set, key, strlen(key));
            if (set->slots[found].second & MARKED)
                continue;
            shf_key_set_mark(set, found);
            shf_buf_printf(&examples, "%s'%.60s'", shown++ ? ", " : "", shf_quoted(&quote, key));
        }
    }
    if (*unmatched)
        shf_warn(context, SHF_ERR_NOT_FOUND,
                 "%" PRIu64 " of the %" PRIu64 " keys match no sample, such as %s; a key is a "
                 "member's path up to its first dot, as `shardfeed ls` shows it",
                 *unmatched, set->distinct, shf_buf_text(&examples));
    return SHF_OK;
}
