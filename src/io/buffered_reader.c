/* Sizes reads to suit the data: one read for many small members, and no buffer for large
 * members. */
#include "io/buffered_reader.h"

#include "util/error.h"
#include "util/util.h"

enum {
    ALIGNMENT = 64,

    /* The buffer stays in the processor's second-level cache between the read and the parse. */
    MAX_READ = 248 << 10,
    MAX_SMALL_READ = 96 << 10,

    /* Enough for the headers and small members between two large ones. */
    MIN_READ = 4608,

    /* From here, one more system call costs less than copying or reading needless bytes. */
    BYPASS_FROM = 12 << 10,

    /* A system call for each member costs a third more than copying a typical photograph. One call
     * fills a lent block with many members. */
    LENT_BLOCK = SHF_LARGE_BLOCK,
    MAX_LENT = LENT_BLOCK / 4,

    /* Each byte that could be lent earns a third of a byte of credit, and any other costs one. */
    CREDIT_NEEDED = 96 << 10,
    MAX_CREDIT = 1 << 20
};

void shf_input_init(shf_input *input, shf_stream *stream) {
    *input = (shf_input){.stream = stream, .read_size = MIN_READ, .credit = CREDIT_NEEDED - 1};
}

void shf_input_close(shf_input *input) {
    shf_stream_close(input->stream);
    shf_block_free(input->buffer);
    *input = (shf_input){0};
}

static size_t max_read_size(const shf_input *input) {
    const shf_io *io = input->stream->io;
    if (io->buffer_size)
        return io->buffer_size;
    return io->small_buffers ? MAX_SMALL_READ : MAX_READ;
}

static size_t default_capacity(const shf_input *input) {
    return max_read_size(input) + (input->stream->io->buffer_size ? ALIGNMENT : MIN_READ);
}

/* Whether reads start short after a seek or a large member, in case more is skipped. */
static bool starts_short(const shf_stream *stream) {
    return stream->seekable && !stream->reopens;
}

/* Moves the unconsumed bytes to the front of a buffer of at least `capacity` bytes. They keep their
 * alignment in the stream, which makes the system's copies faster. */
static shf_status compact(shf_input *input, size_t capacity, shf_error *err) {
    size_t kept = shf_input_available(input), at = shf_input_position(input) % ALIGNMENT;
    bool replace = input->lent || input->dedicated_size || capacity > input->capacity;
    char *buffer = replace ? shf_block_new(input->stream->io->cache, capacity) : input->buffer;
    if (!buffer)
        return shf_error_nomem(err);
    if (kept)
        memmove(buffer + at, shf_input_data(input), kept);
    if (replace) {
        shf_block_free(input->buffer);
        input->buffer = buffer;
        input->capacity = capacity;
        input->lent = false;
        input->dedicated = input->dedicated_size != 0;
    }
    input->at = at;
    input->end = at + kept;
    return SHF_OK;
}

shf_status shf_input_unread(shf_input *input, const void *data, size_t size, shf_error *err) {
    size_t available = shf_input_available(input);
    SHF_TRY(compact(input, shf_max(default_capacity(input), available + size + ALIGNMENT), err));
    char *front = input->buffer + input->at;
    memmove(front + size, front, available);
    memcpy(front, data, size);
    input->end += size;
    return SHF_OK;
}

static bool is_lending(const shf_input *input) {
    return input->credit >= CREDIT_NEEDED &&
           shf_input_position(input) < input->credited_to + input->credit;
}

shf_status shf_input_fill(shf_input *input, size_t size, shf_error *err) {
    size_t read_size = starts_short(input->stream) ? input->read_size : max_read_size(input);
    size_t capacity = default_capacity(input);
    if (input->dedicated_size) {
        read_size = input->dedicated_size;
        capacity = read_size + ALIGNMENT;
    } else if (is_lending(input)) {
        read_size = LENT_BLOCK;
        if (input->stream->size >= 2 * (uint64_t)LENT_BLOCK)
            capacity = LENT_BLOCK;
    }
    shf_status status = compact(input, shf_max(capacity, size + ALIGNMENT), err);
    input->dedicated_size = 0;
    while (!status && !input->ended && shf_input_available(input) < size) {
        size_t got, wanted = shf_max(size - shf_input_available(input), read_size);
        struct iovec iov = {input->buffer + input->end,
                            shf_min(wanted, input->capacity - input->end)};
        status = shf_stream_read(input->stream, &iov, 1, &got, err);
        input->end += got;
        input->ended = !status && !got;
    }
    input->read_size = shf_min(2 * read_size, max_read_size(input));
    return status;
}

static shf_status lend(shf_input *input, size_t size, void **block, const char **data) {
    input->buffer[input->at + size] = '\0';
    input->lent = true;
    shf_block_share(input->buffer);
    *block = input->buffer;
    *data = shf_input_data(input);
    shf_input_consume(input, size);
    return SHF_OK;
}

shf_status shf_input_lend(shf_input *input, size_t size, void **block, const char **data,
                          shf_error *err) {
    if (input->dedicated) {
        bool fits = shf_input_available(input) > size && size >= input->capacity / 2;
        return fits ? lend(input, size, block, data) : SHF_SKIP;
    }
    if (size > MAX_LENT || !input->stream->seekable)
        return SHF_SKIP;
    uint64_t position = shf_input_position(input), gap = position - input->credited_to;
    uint64_t earned = input->credit + size / 3;
    input->credit = earned > gap ? shf_min(earned - gap, MAX_CREDIT) : 0;
    input->credited_to = position + size;
    if (!is_lending(input))
        return SHF_SKIP;
    SHF_TRY(shf_input_peek(input, size + 1, err));
    /* A block that is mostly empty, as at the end of a shard, is not worth keeping alive. */
    if (shf_input_available(input) <= size || input->end < input->capacity / 2)
        return SHF_SKIP;
    return lend(input, size, block, data);
}

/* One read puts the rest of a large member into `out`, and the next headers into the buffer. */
static shf_status read_direct(shf_input *input, char *out, size_t size, shf_error *err) {
    size_t at = (input->stream->position + size) % ALIGNMENT;
    shf_status status = compact(input, default_capacity(input), err);
    input->at = input->end = at;
    input->read_size = MIN_READ;
    size_t following = max_read_size(input);
    if (!input->stream->reopens)
        following = shf_min(following, MIN_READ);
    while (!status && size) {
        struct iovec iov[] = {{out, size}, {input->buffer + at, following}};
        size_t got = 0;
        if (!input->ended)
            status = shf_stream_read(input->stream, iov, 2, &got, err);
        if (!status && !got) {
            input->ended = true;
            return SHF_END;
        }
        size_t into_out = shf_min(got, size);
        input->end += got - into_out;
        out += into_out;
        size -= into_out;
    }
    return status;
}

shf_status shf_input_read(shf_input *input, void *out, size_t size, shf_error *err) {
    char *to = out;
    /* A decompressor is fastest with long reads, so only the largest members bypass the buffer. */
    size_t bypass_from = input->stream->ops->is_decompressor ? max_read_size(input) : BYPASS_FROM;
    for (;;) {
        size_t buffered = shf_min(size, shf_input_available(input));
        if (buffered)
            memcpy(to, shf_input_data(input), buffered);
        shf_input_consume(input, buffered);
        to += buffered;
        size -= buffered;
        if (!size)
            return SHF_OK;
        if (size >= bypass_from)
            return read_direct(input, to, size, err);
        SHF_TRY(shf_input_fill(input, 1, err));
        if (!shf_input_available(input))
            return SHF_END;
    }
}

shf_status shf_input_skip(shf_input *input, uint64_t size, shf_error *err) {
    shf_stream *stream = input->stream;
    if (stream->seekable && size >= shf_input_available(input) + BYPASS_FROM) {
        uint64_t target = shf_add_capped(shf_input_position(input), size);
        shf_input_seek(input, shf_min(target, stream->size));
        return target > stream->size ? SHF_END : SHF_OK;
    }
    while (size > shf_input_available(input)) {
        size -= shf_input_available(input);
        input->at = input->end;
        SHF_TRY(shf_input_fill(input, 1, err));
        if (!shf_input_available(input))
            return SHF_END;
    }
    shf_input_consume(input, size);
    return SHF_OK;
}

void shf_input_seek(shf_input *input, uint64_t position) {
    input->stream->position = position;
    input->at = input->end;
    input->read_size = MIN_READ;
    input->ended = false;
}

void shf_input_seek_span(shf_input *input, uint64_t position, size_t size, bool alone) {
    shf_input_seek(input, position);
    input->read_size = shf_min(size, max_read_size(input));
    input->dedicated_size = alone && size >= BYPASS_FROM && size <= LENT_BLOCK ? size : 0;
    input->credit = CREDIT_NEEDED - 1;
    input->credited_to = position;
}
