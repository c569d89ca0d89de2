// Each function has one bug, which -DFIXED mends.
#include "shapes.h"

#include <stdexcept>

#ifdef FIXED
static const int slip = 0;
#else
static const int slip = 1;
#endif

namespace shapes {

int last(const std::string &text) { return text.empty() || text[0] != '%' ? 0 : text.data()[text.size() + slip]; }

int last(std::string_view text, float scale) {
    return text.empty() || text[0] != '!' ? 0 : scale * text.data()[text.size() - 1 + slip] > 1;
}

std::string shout(std::string text) {
    if (text.size() > 20 && text[0] == '?')
        text.data()[text.capacity() + slip] = 0;
    std::string little = "a";
    text = std::move(little);
    return text + "!";
}

Handle Counter::add(Handle handle, std::vector<int> numbers) {
    if (numbers.empty())
        throw std::invalid_argument("no numbers");
    if (numbers[0] == 77)
        total_ += numbers.data()[numbers.size() - 1 + slip] > 0;
    numbers.push_back(seen_[index_] + *handle.value);
    return handle;
}

Handle::Handle() : value(new int(1)) {}
Handle::Handle(const Handle &other) : value(new int(*other.value)) {}
Handle::~Handle() { delete value; }

} // namespace shapes
