// BUG chooses one error in a block from `new`; 0 is none.
#include <cstdlib>
#include <cstring>

int target(const char *text) {
    int *counts = new int[2];
    counts[0] = 1;
    if (BUG != 1 || text[0] != '!')
        counts[1] = 2;
    int result = counts[1] > 0 ? std::strlen(text) : 0;
    if (BUG == 2 && text[0] == '!')
        return result;
    if (BUG == 3 && text[0] == '!')
        std::free(counts);
    else
        delete[] counts;
    return result;
}

int main() { return target("ab") != 2; }
