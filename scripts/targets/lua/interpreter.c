/* Runs standard input as a Lua program, with no libraries, and exits with 0 if that went well. */
#include <stdio.h>

#include "lauxlib.h"

/* An endless loop is a valid program, but one that only wastes time. */
static void give_up(lua_State *state, lua_Debug *where) { luaL_error(state, "too long"); }

int main(void)
{
    static char text[1 << 16];
    size_t size = fread(text, 1, sizeof text, stdin);
    lua_State *state = luaL_newstate();
    lua_sethook(state, give_up, LUA_MASKCOUNT, 200);
    return luaL_loadbufferx(state, text, size, "chunk", "t") || lua_pcall(state, 0, 0, 0);
}
