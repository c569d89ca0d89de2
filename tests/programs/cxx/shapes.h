#include <string>
#include <string_view>
#include <vector>

namespace shapes {

int last(const std::string &text);
int last(std::string_view text, float scale);
std::string shout(std::string text);

struct Handle {
    Handle();
    Handle(const Handle &other);
    ~Handle();
    int *value;
};

class Counter {
    int seen_[2] = {0, 0};
    int index_ = 1;
    int total_ = 0;

  public:
    Handle add(Handle handle, std::vector<int> numbers);
};

} // namespace shapes
