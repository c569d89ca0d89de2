/* Compiles Lua chunks, each in a new state. */
#include <string.h>

#include "lauxlib.h"

static const char *const inputs[] = {
    "local sum = 0\nfor i = 1, 10 do sum = sum + i * 2.5 end\nreturn sum",
    "function greet(name) if name then return 'hello ' .. name end end\nt = {greet(\"you\"), n = 1}",
};

int load(const char *text, size_t size)
{
    lua_State *state = luaL_newstate();
    int is_loaded = luaL_loadbufferx(state, text, size, "chunk", "t") == LUA_OK;
    lua_close(state);
    return is_loaded;
}

int main(void)
{
    for (size_t index = 0; index < sizeof inputs / sizeof *inputs; index++)
        if (!load(inputs[index], strlen(inputs[index])))
            return 1;
    return 0;
}
