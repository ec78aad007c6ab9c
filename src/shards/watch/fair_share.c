/* Works out a reader's part of a watched directory from a count of its files. */
#include "shards/watch/fair_share.h"

#include "shards/patterns/glob.h"
#include "shards/watch/queue.h"
#include "util/util.h"

#define COUNT_LIFETIME (100 * SHF_MILLISECOND)

/* Counts that have merely aged take at most this part of the time. */
enum { COUNT_SHARE = 20 };

typedef struct tally {
    const shf_strings *patterns;
    uint64_t waiting, claimed;
} tally;

static shf_status count_file(const char *file_name, void *user, shf_error *err) {
    tally *self = user;
    shf_queue_name name;
    (void)err;
    shf_queue_name_parse(&name, file_name);
    if (name.state == SHF_QUEUE_WAITING && shf_queue_name_matches(&name, self->patterns))
        self->waiting++;
    else if (name.state == SHF_QUEUE_CLAIMED && shf_queue_name_matches(&name, self->patterns))
        self->claimed++;
    return SHF_OK;
}

shf_status shf_fair_share_check(shf_fair_share *share, const char *path,
                                const shf_strings *patterns, uint64_t readers, uint64_t held,
                                shf_error *err) {
    uint64_t start = shf_now();
    if (start >= share->valid_until) {
        tally seen = {.patterns = patterns};
        SHF_TRY(shf_directory_visit(path, count_file, &seen, err));
        uint64_t part = (seen.waiting + seen.claimed) / readers;
        share->allowance = shf_min(part - shf_min(part, held), seen.waiting / readers);
        share->valid_until = start + shf_max(COUNT_LIFETIME, COUNT_SHARE * (shf_now() - start));
    }
    return share->allowance ? SHF_OK : SHF_AGAIN;
}

void shf_fair_share_spend(shf_fair_share *share) {
    if (share->allowance)
        share->allowance--;
    if (!share->allowance)
        share->valid_until = 0;
}
