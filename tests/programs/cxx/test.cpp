#include "shapes.h"

int main() {
    shapes::Counter counter;
    int failures = shapes::last(std::string("ab")) + shapes::last("abc", 0.5f) + (shapes::shout("hello") != "a!");
    return failures + (*counter.add({}, {1, 2, 3}).value != 1);
}
