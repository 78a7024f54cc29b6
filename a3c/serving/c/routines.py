"""The C functions that an exported policy calls. A file gets only those that it uses, so no compiler warns."""

from a3c.models.normalization import CLIP

ROUTINES = {
    "policy_standardize": f"""
static float policy_standardize(float value, float mean, float scale)
{{
    return fminf(fmaxf((value - mean) * scale, -{CLIP}f), {CLIP}f);
}}""",
    "policy_sum": """
/* Returns the bias plus the sum of the inputs times their weights. */
static float policy_sum(const float *in, long inputs, const float *weights, float bias)
{
    for (long i = 0; i < inputs; i++) bias += weights[i] * in[i];
    return bias;
}""",
    "policy_identity": "\nstatic float policy_identity(float x) { return x; }",
    "policy_tanh": "\nstatic float policy_tanh(float x) { return tanhf(x); }",
    "policy_relu": "\nstatic float policy_relu(float x) { return x < 0.0f ? 0.0f : x; }",
    "policy_elu": "\nstatic float policy_elu(float x) { return x < 0.0f ? expm1f(x) : x; }",
    "policy_leaky_relu": "\nstatic float policy_leaky_relu(float x) { return x < 0.0f ? 0.01f * x : x; }",
    "policy_sigmoid": "\nstatic float policy_sigmoid(float x) { return 0.5f + 0.5f * tanhf(0.5f * x); }",
    "policy_dense": """
/* Each neuron has a row in `weights`: its weights, and then its bias. */
static void policy_dense(const float *in, long inputs, float *out, long outputs, const float *weights,
                         float (*activation)(float))
{
    for (long n = 0; n < outputs; n++, weights += inputs + 1)
        out[n] = activation(policy_sum(in, inputs, weights, weights[inputs]));
}""",
    "policy_add_dense": """
static void policy_add_dense(const float *in, long inputs, float *out, long outputs, const float *weights)
{
    for (long n = 0; n < outputs; n++, weights += inputs + 1)
        out[n] += policy_sum(in, inputs, weights, weights[inputs]);
}""",
    "policy_gate": """
static float policy_gate(const float *in, long inputs, const float *weights, long row)
{
    weights += row * (inputs + 1);
    return policy_sum(in, inputs, weights, weights[inputs]);
}""",
    "policy_lstm": """
/* The state is h and then c. The gates are in torch's order: input, forget, cell, output. */
static void policy_lstm(const float *in, long inputs, float *out, long size, const float *of_input,
                        const float *of_state, float *state)
{
    for (long n = 0; n < size; n++) {
        float gate[4], *cell = state + size + n;
        for (long g = 0; g < 4; g++)
            gate[g] = policy_gate(in, inputs, of_input, g * size + n)
                      + policy_gate(state, size, of_state, g * size + n);
        *cell = policy_sigmoid(gate[1]) * *cell + policy_sigmoid(gate[0]) * tanhf(gate[2]);
        out[n] = policy_sigmoid(gate[3]) * tanhf(*cell);
    }
    for (long n = 0; n < size; n++) state[n] = out[n];
}""",
    "policy_gru": """
/* The gates are in torch's order: reset, update, new. */
static void policy_gru(const float *in, long inputs, float *out, long size, const float *of_input,
                       const float *of_state, float *state)
{
    for (long n = 0; n < size; n++) {
        float x[3], h[3], update;
        for (long g = 0; g < 3; g++) {
            x[g] = policy_gate(in, inputs, of_input, g * size + n);
            h[g] = policy_gate(state, size, of_state, g * size + n);
        }
        update = policy_sigmoid(x[1] + h[1]);
        out[n] = (1.0f - update) * tanhf(x[2] + policy_sigmoid(x[0] + h[0]) * h[2]) + update * state[n];
    }
    for (long n = 0; n < size; n++) state[n] = out[n];
}""",
    "policy_length": """
/* Returns how many of a list's places hold an item. No length leads outside the arrays. */
static long policy_length(float length, long capacity)
{
    return (long)fminf(fmaxf(length, 0.0f), (float)capacity);
}""",
    "policy_pool": """
/* Outputs the means of the items' embeddings, then their maxima, and then the list's length on a log scale. */
static void policy_pool(const float *items, long length, long width, float *out)
{
    for (long n = 0; n < width; n++) {
        float sum = 0.0f, highest = 0.0f;
        for (long item = 0; item < length; item++) {
            sum += items[item * width + n];
            highest = fmaxf(highest, items[item * width + n]);
        }
        out[n] = length ? sum / (float)length : 0.0f;
        out[width + n] = highest;
    }
    out[2 * width] = logf(1.0f + (float)length);
}""",
    "policy_point": """
/* Outputs a logit for each place in a list: the product of its item's embedding with the query. */
static void policy_point(const float *items, long length, long width, const float *query, float *out, long capacity)
{
    for (long item = 0; item < capacity; item++)
        out[item] = item < length ? policy_sum(items + item * width, width, query, 0.0f) : -1e9f;
}""",
    "policy_choose": """
/* Returns the allowed choice with the highest logit, counted from `first`, where the logits start in the mask. */
static float policy_choose(const float *logits, long choices, const unsigned char *mask, long first)
{
    long best = -1;
    for (long choice = 0; choice < choices; choice++)
        if ((!mask || mask[first + choice]) && (best < 0 || logits[choice] > logits[best])) best = choice;
    return best < 0 ? 0.0f : (float)best;
}""",
}
"""The functions by name. Each comes after all that it calls."""


def routines_for(code: str) -> str:
    """Return the functions that `code` uses, directly or through others."""
    used = ""
    for name, routine in reversed(ROUTINES.items()):
        if any(f"{name}{after}" in code + used for after in "()"):
            used = f"{routine}\n{used}"
    return used
