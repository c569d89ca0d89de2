# A crash in a C++ function is confirmed.
echo 'int pick(const char *text) { return text[0] == 120 ? text[8] : 0; }' > lib.cpp
echo 'int pick(const char *); int main() { return pick("abc"); }' > t.cpp
retake c++ lib.cpp t.cpp -o t || exit 99
retake fuzz -f pick --seed 1 --runs 20000 -- ./t; [ $? = 1 ]
