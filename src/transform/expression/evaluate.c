/* Evaluates an expression's operators. Null spreads through them as it does in SQL. */
#include "transform/expression/tree.h"

#include <math.h>

typedef struct evaluator {
    shf_expression *expression;
    const shf_sample *sample;
    size_t column; /* of the innermost node that has failed, or 0 */
    shf_error *err;
} evaluator;

const char *shf_result_kind_name(shf_result_kind kind) {
    static const char *const names[] = {"null", "true or false", "a number",
                                        "text", "a list",        "an object"};
    return names[kind];
}

static shf_result bool_of(bool value) {
    return (shf_result){.kind = SHF_RESULT_BOOL, .number = value};
}

static shf_result number_of(long double value) {
    return (shf_result){.kind = SHF_RESULT_NUMBER, .number = value};
}

static bool is_numeric(shf_result value) {
    return value.kind == SHF_RESULT_NUMBER || value.kind == SHF_RESULT_BOOL;
}

static shf_status wrong_kind(shf_result_kind found, const char *wanted, shf_error *err) {
    return shf_fail(err, SHF_ERR_FIELD, "this needs %s, but gets %s", wanted,
                    shf_result_kind_name(found));
}

static shf_status check_condition(shf_result value, shf_error *err) {
    if (value.kind == SHF_RESULT_BOOL || value.kind == SHF_RESULT_NULL)
        return SHF_OK;
    return wrong_kind(value.kind, "a condition, such as a comparison", err);
}

/* By bytes, which for UTF-8 is by code points. */
static int compare_texts(shf_result first, shf_result second) {
    int order = memcmp(first.text, second.text, shf_min(first.size, second.size));
    return order ? order : shf_compare(first.size, second.size);
}

bool shf_results_are_equal(shf_result first, shf_result second) {
    if (is_numeric(first) && is_numeric(second))
        return first.number == second.number;
    return first.kind == SHF_RESULT_TEXT && second.kind == SHF_RESULT_TEXT &&
           compare_texts(first, second) == 0;
}

static shf_status evaluate(evaluator *self, shf_node *node);

/* The right side is evaluated only if the left does not decide. */
static shf_status evaluate_logic(evaluator *self, shf_node *node) {
    bool decisive = node->kind == SHF_NODE_OR;
    shf_node *sides[] = {node->left, node->right};
    node->result = bool_of(!decisive);
    for (size_t i = 0; i < SHF_COUNT_OF(sides); i++) {
        SHF_TRY(evaluate(self, sides[i]));
        shf_result side = sides[i]->result;
        SHF_TRY(check_condition(side, self->err));
        if (side.kind == SHF_RESULT_NULL) {
            node->result = side;
        } else if ((side.number != 0) == decisive) {
            node->result = side;
            break;
        }
    }
    return SHF_OK;
}

static shf_status evaluate_unary(shf_node *node, shf_error *err) {
    shf_result operand = node->left->result;
    uint64_t length;
    if (node->kind == SHF_NODE_NOT) {
        SHF_TRY(check_condition(operand, err));
        node->result = bool_of(operand.number == 0);
    } else if (node->kind == SHF_NODE_NEGATE) {
        if (!is_numeric(operand))
            return wrong_kind(operand.kind, "a number", err);
        node->result = number_of(-operand.number);
    } else {
        if (is_numeric(operand))
            return wrong_kind(operand.kind, "text, a list or an array", err);
        SHF_TRY(shf_result_length(&length, operand, err));
        node->result = number_of(length);
    }
    return SHF_OK;
}

static shf_status evaluate_in(evaluator *self, shf_node *node) {
    shf_result wanted = node->left->result, container = node->right->result;
    bool found = false;
    if (node->right->kind == SHF_NODE_LIST) {
        for (shf_node *item = node->right->left; item && !found; item = item->next_item) {
            SHF_TRY(evaluate(self, item));
            found = shf_results_are_equal(wanted, item->result);
        }
    } else if (container.kind == SHF_RESULT_LIST || container.kind == SHF_RESULT_OBJECT) {
        SHF_TRY(shf_result_contains(&found, container, wanted, self->err));
    } else if (container.kind != SHF_RESULT_TEXT) {
        return wrong_kind(container.kind, "a list or text to look in", self->err);
    } else if (wanted.kind != SHF_RESULT_TEXT) {
        return wrong_kind(wanted.kind, "text to look for in text", self->err);
    } else {
        found = memmem(container.text, container.size, wanted.text, wanted.size) != NULL;
    }
    node->result = bool_of(found);
    return SHF_OK;
}

static bool compare_numbers(shf_node_kind kind, long double first, long double second) {
    switch (kind) {
    case SHF_NODE_EQUAL:
        return first == second;
    case SHF_NODE_UNEQUAL:
        return first != second;
    case SHF_NODE_LESS:
        return first < second;
    case SHF_NODE_AT_MOST:
        return first <= second;
    case SHF_NODE_GREATER:
        return first > second;
    default:
        return first >= second;
    }
}

static shf_status evaluate_comparison(shf_node *node, shf_error *err) {
    shf_result first = node->left->result, second = node->right->result;
    if (is_numeric(first) && is_numeric(second))
        node->result = bool_of(compare_numbers(node->kind, first.number, second.number));
    else if (first.kind == SHF_RESULT_TEXT && second.kind == SHF_RESULT_TEXT)
        node->result = bool_of(compare_numbers(node->kind, compare_texts(first, second), 0));
    else
        return shf_fail(err, SHF_ERR_FIELD, "%s cannot be compared with %s",
                        shf_result_kind_name(first.kind), shf_result_kind_name(second.kind));
    return SHF_OK;
}

static long double calculate(shf_node_kind kind, long double first, long double second) {
    if (kind == SHF_NODE_ADD)
        return first + second;
    if (kind == SHF_NODE_SUBTRACT)
        return first - second;
    if (kind == SHF_NODE_MULTIPLY)
        return first * second;
    if (kind == SHF_NODE_DIVIDE)
        return (double)first / (double)second;
    long double rest = fmodl(first, second); /* Python's has the sign of the divisor */
    return rest != 0 && (rest < 0) != (second < 0) ? rest + second : rest;
}

/* Integers stay exact, and other results are rounded to doubles, as in Python. */
static shf_status evaluate_arithmetic(shf_node *node, shf_error *err) {
    shf_result first = node->left->result, second = node->right->result;
    if (!is_numeric(first) || !is_numeric(second))
        return wrong_kind(is_numeric(first) ? second.kind : first.kind, "numbers", err);
    if (node->kind >= SHF_NODE_DIVIDE && second.number == 0)
        return SHF_OK;
    long double result = calculate(node->kind, first.number, second.number);
    bool is_exact = first.number == truncl(first.number) && second.number == truncl(second.number);
    node->result = number_of(is_exact ? result : (double)result);
    return SHF_OK;
}

static bool is_null_constant(const shf_node *node) {
    return node->kind == SHF_NODE_CONSTANT && node->result.kind == SHF_RESULT_NULL;
}

static shf_status evaluate_operator(evaluator *self, shf_node *node) {
    SHF_TRY(evaluate(self, node->left));
    if (!node->right)
        return node->left->result.kind ? evaluate_unary(node, self->err) : SHF_OK;
    SHF_TRY(evaluate(self, node->right));
    shf_result_kind first = node->left->result.kind, second = node->right->result.kind;
    bool tests_equality = node->kind == SHF_NODE_EQUAL || node->kind == SHF_NODE_UNEQUAL;
    if (tests_equality && (is_null_constant(node->left) || is_null_constant(node->right)))
        node->result = bool_of((first == second) == (node->kind == SHF_NODE_EQUAL));
    if (first == SHF_RESULT_NULL || second == SHF_RESULT_NULL)
        return SHF_OK;
    if (node->kind == SHF_NODE_IN)
        return evaluate_in(self, node);
    return node->kind < SHF_NODE_ADD ? evaluate_comparison(node, self->err)
                                     : evaluate_arithmetic(node, self->err);
}

static shf_status evaluate(evaluator *self, shf_node *node) {
    const char *key = self->sample->key;
    shf_status status = SHF_OK;
    if (node->kind == SHF_NODE_CONSTANT || node->evaluation == self->expression->evaluations)
        return SHF_OK;
    node->evaluation = self->expression->evaluations;
    node->result = (shf_result){.kind = SHF_RESULT_NULL};
    if (node->kind == SHF_NODE_KEY)
        node->result = (shf_result){SHF_RESULT_TEXT, 0, key, strlen(key)};
    else if (node->kind == SHF_NODE_LIST)
        node->result.kind = SHF_RESULT_LIST;
    else if (node->field)
        status = shf_node_read_field(node, self->expression, self->sample, self->err);
    else if (node->kind == SHF_NODE_AND || node->kind == SHF_NODE_OR)
        status = evaluate_logic(self, node);
    else
        status = evaluate_operator(self, node);
    if (status && !self->column)
        self->column = node->column;
    return status;
}

static shf_status locate(const shf_expression *expression, size_t column, const shf_sample *sample,
                         shf_error *err) {
    shf_error_prepend(err, "`%s`, column %zu: ", expression->option, column);
    if (err->status == SHF_ERR_FIELD)
        shf_error_append(err, "; change `%s`, or set `on-error` to pass over such samples",
                         expression->option);
    shf_error_locate_sample(err, sample);
    return err->status;
}

shf_status shf_expression_evaluate(shf_result *out, shf_expression *expression,
                                   const shf_sample *sample, shf_error *err) {
    evaluator self = {.expression = expression, .sample = sample, .err = err};
    expression->evaluations++;
    shf_status status = evaluate(&self, expression->root);
    *out = expression->root->result;
    return status ? locate(expression, self.column, sample, err) : SHF_OK;
}

shf_status shf_expression_holds(bool *out, shf_expression *expression, const shf_sample *sample,
                                shf_error *err) {
    shf_result result;
    *out = false;
    SHF_TRY(shf_expression_evaluate(&result, expression, sample, err));
    if (check_condition(result, err))
        return locate(expression, expression->root->column, sample, err);
    *out = result.number != 0;
    return SHF_OK;
}
