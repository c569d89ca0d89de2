/* A checksum written as text guards the bug. */
#include "meter.h"
int main(void) { return meter_fields("!kwh,1042,7~2E1D") != 3; }
