/* Compiles JavaScript, and does not run it. */
#include <stdlib.h>
#include <string.h>

#include "mujs.h"

static const char *const inputs[] = {
    "function tide(day) { var level = [4.25, -1][day % 2]; return level > 0 ? 'high' : {low: level}; }",
    "for (var i = 0; i < 3; i++) try { if (/a+b/.test(x)) break; } catch (e) { throw e; }",
};

int load(const char *text, size_t size)
{
    char *source = memcpy(calloc(1, size + 1), text, size);
    js_State *state = js_newstate(NULL, NULL, 0);
    int is_valid = !js_ploadstring(state, "input", source);
    js_freestate(state);
    free(source);
    return is_valid;
}

int main(void)
{
    for (size_t index = 0; index < sizeof inputs / sizeof *inputs; index++)
        if (!load(inputs[index], strlen(inputs[index])))
            return 1;
    return 0;
}
