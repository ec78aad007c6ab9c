/* The stack machine of pickle's binary protocols, 2 to 5. */
#include "codec/torch/pickle.h"

#include "util/error.h"
#include "util/util.h"

#include <stdlib.h>

/* The nodes then take about 400 MB. */
enum { MAX_NODES = 1 << 22 };

enum { INTO_EXISTING = -1 };

typedef struct machine {
    shf_pickle *pickle;
    const char *at, *end;
    shf_node stack, memo; /* as lists; NULL on the stack is a mark */
    shf_status status;    /* the first failure; every step is harmless after it */
    shf_node dummy;
} machine;

/* Records the first failure, and returns a dummy node so that callers need no check. */
static shf_node *fail(machine *self, shf_status status) {
    if (!self->status)
        self->status = status;
    return &self->dummy;
}

static const char *take(machine *self, uint64_t size) {
    static const char zeros[8];
    if (size > (uint64_t)(self->end - self->at)) {
        fail(self, SHF_ERR_FORMAT);
        return zeros;
    }
    self->at += size;
    return self->at - size;
}

static uint64_t take_number(machine *self, size_t size) {
    return shf_little_endian(take(self, size), size);
}

static void append(machine *self, shf_node *list, shf_node *item) {
    if (list->count >= 4 * (size_t)MAX_NODES)
        fail(self, SHF_ERR_LIMIT);
    if (!self->status && !shf_array_reserve((void *)&list->items, &list->capacity, list->count + 1,
                                            sizeof(shf_node *)))
        fail(self, SHF_ERR_NOMEM);
    if (!self->status)
        list->items[list->count++] = item;
}

static shf_node *push(machine *self, int kind) {
    if (++self->pickle->nodes > MAX_NODES)
        return fail(self, SHF_ERR_LIMIT);
    shf_node *node = calloc(1, sizeof *node);
    if (!node)
        return fail(self, SHF_ERR_NOMEM);
    *node = (shf_node){.older = self->pickle->newest, .kind = kind};
    self->pickle->newest = node;
    append(self, &self->stack, node);
    return node;
}

static shf_node *top(machine *self) {
    shf_node *node = self->stack.count ? self->stack.items[self->stack.count - 1] : NULL;
    return node ? node : fail(self, SHF_ERR_FORMAT);
}

static shf_node *pop(machine *self) {
    shf_node *node = top(self);
    if (!self->status)
        self->stack.count--;
    return node;
}

static void push_data(machine *self, int kind, uint64_t size) {
    const char *data = take(self, size);
    shf_node *node = push(self, kind);
    node->data = data;
    node->size = size;
}

static void push_line(machine *self) {
    const char *end = memchr(self->at, '\n', (size_t)(self->end - self->at));
    push_data(self, SHF_VALUE_TEXT, end ? (uint64_t)(end - self->at) : UINT64_MAX);
    take(self, 1);
}

static void push_signed(machine *self, uint64_t size) {
    if (size > 8) {
        push_data(self, SHF_VALUE_LONG, size);
        return;
    }
    uint64_t sign = size ? (uint64_t)1 << (8 * size - 1) : 0, bits = take_number(self, size);
    push(self, SHF_VALUE_INTEGER)->integer = (int64_t)((bits ^ sign) - sign);
}

static size_t count_since_mark(machine *self) {
    size_t count = 0;
    while (count < self->stack.count && self->stack.items[self->stack.count - 1 - count])
        count++;
    return count;
}

/* Moves the top `count` items into a new node of `kind`, or with INTO_EXISTING into the node below
 * them. If they are `marked`, the mark below them is popped too. */
static void collect(machine *self, int kind, size_t count, bool marked) {
    bool existing = kind == INTO_EXISTING;
    size_t popped = marked ? count + 1 : count, height = self->stack.count;
    if (popped > height)
        fail(self, SHF_ERR_FORMAT);
    shf_node *into = existing ? NULL : push(self, kind);
    if (self->status)
        return;
    self->stack.count = height - popped;
    into = existing ? top(self) : into;
    if (existing && into->kind != SHF_VALUE_LIST && into->kind != SHF_VALUE_DICT &&
        into->kind != SHF_NODE_CALL)
        fail(self, SHF_ERR_FORMAT);
    for (size_t i = height - count; i < height; i++)
        append(self, into,
               self->stack.items[i] ? self->stack.items[i] : fail(self, SHF_ERR_FORMAT));
    if (!existing)
        append(self, &self->stack, into);
}

static void memo_put(machine *self, uint64_t index) {
    while (!self->status && self->memo.count <= index)
        append(self, &self->memo,
               index < self->memo.count + 1024 ? NULL : fail(self, SHF_ERR_FORMAT));
    if (!self->status)
        self->memo.items[index] = top(self);
}

static void memo_get(machine *self, uint64_t index) {
    shf_node *node = index < self->memo.count ? self->memo.items[index] : NULL;
    append(self, &self->stack, node ? node : fail(self, SHF_ERR_FORMAT));
}

static void push_call(machine *self, int kind) {
    shf_node *arguments = pop(self);
    shf_node *callee = kind == SHF_NODE_CALL ? pop(self) : NULL;
    shf_node *node = push(self, kind);
    node->callee = callee;
    node->arguments = arguments;
}

static void push_real(machine *self) {
    uint64_t bits = shf_big_endian(take(self, 8), 8);
    memcpy(&push(self, SHF_VALUE_REAL)->real, &bits, sizeof bits);
}

static void push_unsigned(machine *self, int kind, uint64_t count) {
    push(self, kind)->integer = (int64_t)count;
}

static void set_state(machine *self) {
    shf_node *state = pop(self);
    top(self)->state = state;
}

/* The names are those in Python's pickletools. A set becomes a list. */
static void step(machine *self, uint8_t code) {
    // clang-format off
    switch (code) {
    case 0x80: /* PROTO */ take(self, 1); break;
    case 0x95: /* FRAME */ take(self, 8); break;
    case '(': /* MARK */ append(self, &self->stack, NULL); break;
    case '0': /* POP */ pop(self); break;
    case 'N': /* NONE */ push(self, SHF_VALUE_NONE); break;
    case 0x88: case 0x89: /* NEWTRUE, NEWFALSE */
        push_unsigned(self, SHF_VALUE_BOOL, code == 0x88); break;
    case 'K': case 'M': /* BININT1, BININT2 */
        push_unsigned(self, SHF_VALUE_INTEGER, take_number(self, code == 'K' ? 1 : 2)); break;
    case 'J': /* BININT */ push_signed(self, 4); break;
    case 0x8A: case 0x8B: /* LONG1, LONG4 */
        push_signed(self, take_number(self, code == 0x8A ? 1 : 4)); break;
    case 'G': /* BINFLOAT */ push_real(self); break;
    case 0x8C: case 'U': /* SHORT_BINUNICODE, SHORT_BINSTRING */
        push_data(self, SHF_VALUE_TEXT, take_number(self, 1)); break;
    case 'X': case 'T': /* BINUNICODE, BINSTRING */
        push_data(self, SHF_VALUE_TEXT, take_number(self, 4)); break;
    case 0x8D: /* BINUNICODE8 */ push_data(self, SHF_VALUE_TEXT, take_number(self, 8)); break;
    case 'C': case 'B': /* SHORT_BINBYTES, BINBYTES */
        push_data(self, SHF_VALUE_BYTES, take_number(self, code == 'C' ? 1 : 4)); break;
    case 0x8E: case 0x96: /* BINBYTES8, BYTEARRAY8 */
        push_data(self, SHF_VALUE_BYTES, take_number(self, 8)); break;
    case ']': case 0x8F: /* EMPTY_LIST, EMPTY_SET */ push(self, SHF_VALUE_LIST); break;
    case '}': /* EMPTY_DICT */ push(self, SHF_VALUE_DICT); break;
    case ')': /* EMPTY_TUPLE */ push(self, SHF_VALUE_TUPLE); break;
    case 0x85: case 0x86: case 0x87: /* TUPLE1 to TUPLE3 */
        collect(self, SHF_VALUE_TUPLE, code - 0x84U, false); break;
    case 't': /* TUPLE */ collect(self, SHF_VALUE_TUPLE, count_since_mark(self), true); break;
    case 'l': case 0x91: /* LIST, FROZENSET */
        collect(self, SHF_VALUE_LIST, count_since_mark(self), true); break;
    case 'a': case 's': /* APPEND, SETITEM */
        collect(self, INTO_EXISTING, code == 'a' ? 1 : 2, false); break;
    case 'e': case 'u': case 0x90: /* APPENDS, SETITEMS, ADDITEMS */
        collect(self, INTO_EXISTING, count_since_mark(self), true); break;
    case 'q': case 'r': /* BINPUT, LONG_BINPUT */
        memo_put(self, take_number(self, code == 'q' ? 1 : 4)); break;
    case 0x94: /* MEMOIZE */ memo_put(self, self->memo.count); break;
    case 'h': case 'j': /* BINGET, LONG_BINGET */
        memo_get(self, take_number(self, code == 'h' ? 1 : 4)); break;
    case 'c': /* GLOBAL */
        push_line(self); push_line(self); collect(self, SHF_NODE_GLOBAL, 2, false); break;
    case 0x93: /* STACK_GLOBAL */ collect(self, SHF_NODE_GLOBAL, 2, false); break;
    case 'R': case 0x81: /* REDUCE, NEWOBJ */ push_call(self, SHF_NODE_CALL); break;
    case 'Q': /* BINPERSID */ push_call(self, SHF_NODE_PERSISTENT); break;
    case 'b': /* BUILD */ set_state(self); break;
    case '.': /* STOP */ self->pickle->root = pop(self); break;
    default: fail(self, SHF_ERR_UNSUPPORTED);
    }
    // clang-format on
}

shf_status shf_pickle_parse(shf_pickle *out, const char *data, size_t size, shf_error *err) {
    machine self = {.pickle = out, .at = data, .end = data + size};
    uint8_t code = 0;
    while (!self.status && !out->root) {
        code = (uint8_t)*take(&self, 1);
        step(&self, code);
    }
    free((void *)self.stack.items);
    free((void *)self.memo.items);
    if (!self.status)
        return SHF_OK;
    if (self.status == SHF_ERR_NOMEM)
        return shf_error_nomem(err);
    if (self.status == SHF_ERR_LIMIT)
        return shf_fail(err, SHF_ERR_LIMIT,
                        "its pickle has more than %d objects; store long lists as tensors",
                        MAX_NODES);
    if (self.status == SHF_ERR_UNSUPPORTED)
        return shf_fail(err, SHF_ERR_UNSUPPORTED,
                        "its pickle uses the opcode 0x%02x, which is not read; save plain data, "
                        "with pickle_protocol=2",
                        code);
    return shf_fail(err, SHF_ERR_FORMAT, "its pickle is damaged at byte %td; save it again",
                    self.at - data);
}

void shf_pickle_free(shf_pickle *pickle) {
    for (shf_node *older, *each = pickle->newest; each; each = older) {
        older = each->older;
        free((void *)each->items);
        free(each);
    }
}
